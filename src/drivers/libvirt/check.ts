import { existsSync } from "node:fs";
import { ConfigError, needsLogin, otherAccount, type Problem } from "../kit/index.js";
import type { Planner } from "./plan.js";
import { type DomainSpec, keyFileOf, networkOf, usesCloudInit } from "./settings.js";
import { all, parse, textAt } from "./xml.js";

const ORIGINS = ["base_domain", "image", "image_file"] as const;

function problem(spec: DomainSpec, setting: string, message: string, fix: string): Problem {
  return { code: "bad-setting", at: spec.positionOf(setting), message, fix };
}

export async function checkOffline(spec: DomainSpec): Promise<Problem[]> {
  const { settings, name } = spec;
  // No mere warning: salt-cloud would make this machine on the other hypervisor.
  const problems: Problem[] = otherAccount(spec, ["url"]).map((one) => ({ ...one, code: "bad-setting" }));
  const add = (setting: string, message: string, fix: string) => problems.push(problem(spec, setting, message, fix));
  const origins = ORIGINS.filter((key) => settings[key]);
  const keyFile = keyFileOf(spec);
  if (origins.length === 0)
    add("image", `Nothing says what to make ${name} from.`, `Set one of ${ORIGINS.join(", ")}.`);
  if (origins[1]) add(origins[1], `${origins.join(" and ")} are both set.`, "Keep one.");
  if (settings.network && settings.bridge) add("bridge", "network and bridge are both set.", "Keep one.");
  if (name.includes("/")) add("name", `libvirt allows no "/" in the name "${name}".`, "Choose another.");
  if (settings.firmware && settings.base_domain) add("firmware", "A copy boots as its base does.", "Remove firmware.");
  if (!usesCloudInit(spec) && (settings.userdata || settings.userdata_file)) {
    add("cloud_init", "User data reaches a guest only through cloud-init.", "Remove one of the two settings.");
  }
  if (usesCloudInit(spec) && keyFile && !existsSync(`${keyFile}.pub`)) {
    const setting = settings.key_filename ? "key_filename" : "private_key";
    add(setting, `The guest must be given ${keyFile}.pub, which is missing.`, "Make it with ssh-keygen -y.");
  }
  if (networkOf(spec) === "user" && /^[^/]*\/\/[^/]/.test(settings.url)) {
    const message = "The network `user` forwards a port on the hypervisor's loopback address, which is out of reach.";
    add("network", message, "Set bridge, or name a libvirt network.");
  }
  return problems;
}

/** Caught here, these would be a wait of ten minutes for an address that cannot come. */
function unreachable(spec: DomainSpec, base: string | undefined): Problem[] {
  const { bridge, ip_source, ssh_host, base_domain } = spec.settings;
  if (networkOf(spec)) return [];
  if (!bridge && base?.includes("id=saltern")) {
    return [problem(spec, "base_domain", `A copy would take the SSH port of ${base_domain}.`, "Set `network: user`.")];
  }
  const leased =
    !bridge && base && all(parse(base), "devices/interface").some((one) => textAt(one, "@type") === "network");
  if (leased || ip_source === "qemu-agent" || ssh_host || !needsLogin(spec)) return [];
  const message = `${spec.name} would be on no network of libvirt's, so libvirt would have no DHCP lease for it.`;
  return [problem(spec, "ip_source", message, "Set `ip_source: qemu-agent`, and have the agent run in the guest.")];
}

export async function check(planner: Planner, spec: DomainSpec, signal: AbortSignal): Promise<Problem[]> {
  const problems = await checkOffline(spec);
  if (problems.length > 0) return problems;
  function noted(error: unknown): undefined {
    if (!(error instanceof ConfigError)) throw error;
    problems.push(...error.problems);
  }
  const plan = await planner.plan(spec, signal).catch(noted);
  await planner.checkNetwork(spec, signal).catch(noted);
  if (plan) problems.push(...unreachable(spec, "base" in plan.start ? plan.start.base : undefined));
  if (problems.length > 0) planner.forget();
  return problems;
}
