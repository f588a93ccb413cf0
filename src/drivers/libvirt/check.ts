import { existsSync } from "node:fs";
import { Findings, needsLogin, otherAccount, type Problem } from "../kit/index.js";
import type { Hypervisor } from "./driver.js";
import { Planner } from "./plan.js";
import { type DomainSpec, isRemote, keyFileOf, networkOf, usesCloudInit } from "./settings.js";
import { all, parse, textAt } from "./xml.js";

const ORIGINS = ["base_domain", "image", "image_file"] as const;

export async function checkOffline(spec: DomainSpec): Promise<Problem[]> {
  const { settings, name } = spec;
  const found = new Findings(spec);
  const origins = ORIGINS.filter((key) => settings[key]);
  const keyFile = keyFileOf(spec);
  if (origins.length === 0)
    found.bad("image", `Nothing says what to make ${name} from.`, `Set one of ${ORIGINS.join(", ")}.`);
  if (origins[1]) found.bad(origins[1], `${origins.join(" and ")} are both set.`, "Keep one.");
  if (settings.network && settings.bridge) found.bad("bridge", "network and bridge are both set.", "Keep one.");
  if (name.includes("/")) found.bad("name", `libvirt allows no "/" in the name "${name}".`, "Choose another.");
  if (settings.firmware && settings.base_domain)
    found.bad("firmware", "A copy boots as its base does.", "Remove firmware.");
  if (!usesCloudInit(spec) && (settings.userdata || settings.userdata_file)) {
    found.bad("cloud_init", "User data reaches a guest only through cloud-init.", "Remove one of the two settings.");
  }
  // Where there is a login, a private key that is missing is reported as such.
  if (usesCloudInit(spec) && keyFile && !existsSync(`${keyFile}.pub`) && (existsSync(keyFile) || !needsLogin(spec))) {
    const setting = settings.key_filename ? "key_filename" : "private_key";
    found.bad(setting, `The guest must be given ${keyFile}.pub, which is missing.`, "Make it with ssh-keygen -y.");
  }
  if (networkOf(spec) === "user" && isRemote(spec)) {
    const message = "The network `user` forwards a port on the hypervisor's loopback address, which is out of reach.";
    found.bad("network", message, "Set bridge, or name a libvirt network.");
  }
  // No mere warning: salt-cloud would make this machine on the other hypervisor.
  return [...otherAccount(spec, ["url"]).map((one) => ({ ...one, code: "bad-setting" })), ...found.problems];
}

/** Caught here, these would be a wait of ten minutes for an address that cannot come. */
function checkReachable(spec: DomainSpec, base: string | undefined, found: Findings): undefined {
  const { bridge, ip_source, ssh_host, base_domain } = spec.settings;
  if (networkOf(spec)) return;
  if (!bridge && base?.includes("id=saltern")) {
    return found.bad("base_domain", `A copy would take the SSH port of ${base_domain}.`, "Set `network: user`.");
  }
  const leased =
    !bridge && base && all(parse(base), "devices/interface").some((one) => textAt(one, "@type") === "network");
  if (leased || ip_source === "qemu-agent" || ssh_host || !needsLogin(spec)) return;
  const message = `${spec.name} would be on no network of libvirt's, so libvirt would have no DHCP lease for it.`;
  return found.bad("ip_source", message, "Set `ip_source: qemu-agent`, and have the agent run in the guest.");
}

export async function check(hypervisor: Hypervisor, spec: DomainSpec, signal: AbortSignal): Promise<Problem[]> {
  const offline = await checkOffline(spec);
  if (offline.length > 0) return offline;
  const [found, planner] = [new Findings(spec), new Planner(hypervisor, spec, signal)];
  const plan = await found.caught(planner.plan());
  await found.caught(planner.checkNetwork());
  if (plan) checkReachable(spec, "base" in plan.start ? plan.start.base : undefined, found);
  // So that a long-lived process sees a pool or an image that has been added since.
  if (found.problems.length > 0) hypervisor.answers.forget();
  return found.problems;
}
