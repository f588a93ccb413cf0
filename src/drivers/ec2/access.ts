import { type Access, type Machine, needsLogin, SalternError } from "../kit/index.js";
import type { Region } from "./region.js";
import type { Ec2Spec } from "./settings.js";

const USUAL_LOGINS = ["ec2-user", "centos", "ubuntu", "admin", "bitnami", "root"];
const HOST_KEY_BLOCK = /-----BEGIN SSH HOST KEY KEYS-----([\s\S]*?)-----END SSH HOST KEY KEYS-----/g;
const HOST_KEY = /(?:ssh-(?:ed25519|rsa)|ecdsa-sha2-nistp\d+) AAAA[A-Za-z0-9+/]+=*/g;

export const NO_PUBLIC_ADDRESS_FIX =
  "Set ssh_interface: private_ips, or give it a public address through its subnet or network_interfaces.";

export function wantsLoginKey(spec: Ec2Spec): boolean {
  const { keyname, instance_id, private_key, key_filename } = spec.settings;
  return needsLogin(spec) && !(keyname || instance_id || private_key || key_filename);
}

export function loginAddress(machine: Machine, { settings }: Ec2Spec): string | undefined {
  return settings.ssh_host ?? (settings.ssh_interface === "private_ips" ? machine.privateIps : machine.publicIps)[0];
}

export function decodedConsole(output: string | undefined): string {
  return Buffer.from(output ?? "", "base64").toString();
}

/** The keys that cloud-init printed last. Lines may carry a prefix, such as the kernel's time. */
function consoleHostKeys(console: string): string[] {
  return [...console.matchAll(HOST_KEY_BLOCK)].at(-1)?.[1]?.match(HOST_KEY) ?? [];
}

export function accessTo(region: Region, machine: Machine, spec: Ec2Spec): Access {
  const { ssh_interface, salt_interface, private_key } = spec.settings;
  const host = loginAddress(machine, spec) ?? (needsLogin(spec) ? undefined : machine.privateIps[0]);
  if (!host) {
    const fix = machine.phase === "running" ? NO_PUBLIC_ADDRESS_FIX : "Start it with -a start.";
    const message = `${machine.name} (${machine.summary.state}) has no address in ${ssh_interface}.`;
    throw new SalternError("no-address", message, { fix });
  }
  const preferred = salt_interface === "public_ips" ? machine.publicIps : [];
  return {
    host,
    usernames: USUAL_LOGINS,
    keyFile: private_key,
    saltAddress: preferred[0] ?? machine.privateIps[0] ?? host,
    async hostKeys(signal) {
      const reply = await region.call("GetConsoleOutput", { InstanceId: machine.id }, signal, { lagging: /NotFound/ });
      return consoleHostKeys(decodedConsole(reply.Output));
    },
  };
}
