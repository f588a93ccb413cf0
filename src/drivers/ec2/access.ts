import { isIPv4 } from "node:net";
import { type Access, addressesIn, allow, type LoginKeys, type Machine, needsLogin } from "../kit/index.js";
import type { Reply } from "./api.js";
import { NOT_FOUND } from "./failure.js";
import type { Region } from "./region.js";
import type { Ec2Spec } from "./settings.js";
import { TOKEN_TAG, tagged } from "./tags.js";

const USUAL_LOGINS = ["ec2-user", "ubuntu", "admin", "rocky", "fedora", "centos", "bitnami", "root"];
/** By an image's name. The first match wins: Bitnami's names also say Debian, and CentOS Stream has ec2-user. */
const LOGIN_BY_IMAGE: [RegExp, string][] = [
  [/bitnami/i, "bitnami"],
  [/ubuntu/i, "ubuntu"],
  [/debian/i, "admin"],
  [/rocky/i, "rocky"],
  [/fedora(?!.coreos)/i, "fedora"],
  [/centos(?!.stream.(9|1\d))/i, "centos"],
];
const HOST_KEY_BLOCK = /-----BEGIN SSH HOST KEY KEYS-----([\s\S]*?)-----END SSH HOST KEY KEYS-----/g;
const HOST_KEY = /(?:ssh-(?:ed25519|rsa)|ecdsa-sha2-nistp\d+) AAAA[A-Za-z0-9+/]+=*/g;

export const NO_PUBLIC_ADDRESS_FIX =
  "Set ssh_interface: private_ips, or give it a public address through its subnet or network_interfaces.";

export function wantsLoginKey(spec: Ec2Spec): boolean {
  const { keyname, instance_id, private_key, key_filename } = spec.settings;
  return needsLogin(spec) && !(keyname || instance_id || private_key || key_filename);
}

export function loginKeys(regionAt: (location?: string) => Region): LoginKeys {
  return {
    kind: "key-pair",
    copiedAtLaunch: true,
    idOf: (_publicKey, token) => `saltern-${token}`,
    async add({ id: KeyName, publicKey, token, location, inDoubt, intent, signal }) {
      const region = regionAt(location);
      // An earlier attempt may have had another key.
      if (inDoubt) await region.call("DeleteKeyPair", { KeyName }, signal).catch(allow(NOT_FOUND));
      const TagSpecifications = [tagged("key-pair", { [TOKEN_TAG]: token })];
      await region
        .call("ImportKeyPair", { KeyName, PublicKeyMaterial: Buffer.from(publicKey), TagSpecifications }, signal, {
          intent,
        })
        .catch(allow(/^InvalidKeyPair\.Duplicate$/));
    },
    async remove({ id: KeyName, location, signal }) {
      await regionAt(location).call("DeleteKeyPair", { KeyName }, signal).catch(allow(NOT_FOUND));
    },
  };
}

/** The likeliest first, since sshd penalises each refused login. */
export function loginsFor(imageName: string): string[] {
  const likeliest = LOGIN_BY_IMAGE.filter(([pattern]) => pattern.test(imageName)).slice(0, 1);
  return [...new Set([...likeliest.map(([, login]) => login), ...USUAL_LOGINS])];
}

/** IPv6 only in a subnet with no IPv4. Elsewhere the runner may well have no route to it. */
export function addressIn(machine: Machine, which: string): string | undefined {
  const hasIpv4 = machine.privateIps.some((address) => isIPv4(address));
  const named = addressesIn(machine, which);
  return hasIpv4 ? named.find((address) => isIPv4(address)) : (named[0] ?? addressesIn(machine, undefined)[0]);
}

export function decodedConsole(output: string | undefined): string {
  return Buffer.from(output ?? "", "base64").toString();
}

/** Only Nitro instances can give the latest output. What the others give may be 20 minutes old. */
export async function readConsole(
  region: Region,
  InstanceId: string,
  signal: AbortSignal,
): Promise<Reply<"GetConsoleOutput">> {
  const latest = await region
    .call("GetConsoleOutput", { InstanceId, Latest: true }, signal)
    .catch(allow(/^Unsupported/));
  return latest ?? region.call("GetConsoleOutput", { InstanceId }, signal);
}

export function loginTo(region: Region, machine: Machine, { settings }: Ec2Spec): Partial<Access> {
  const { salt_interface, image = "" } = settings;
  return {
    usernames: loginsFor(region.imageNames.get(`${machine.summary.image}`) ?? image),
    saltAddress: addressIn(machine, salt_interface) ?? machine.privateIps[0],
    /** The keys that cloud-init printed last. Lines may carry a prefix, such as the kernel's time. */
    async hostKeys(signal) {
      const reply = await readConsole(region, machine.id, signal).catch(allow(NOT_FOUND));
      return [...decodedConsole(reply?.Output).matchAll(HOST_KEY_BLOCK)].at(-1)?.[1]?.match(HOST_KEY) ?? [];
    },
  };
}
