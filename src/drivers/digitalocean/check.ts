import { access, constants } from "node:fs/promises";
import {
  ConfigError,
  messageOf,
  needsLogin,
  orAbsent,
  otherAccount,
  type Problem,
  userdataSize,
} from "../kit/index.js";
import type { Account } from "./account.js";
import { dnsNameFor, hasDomain } from "./dns.js";
import { keyNames, wantsLoginKey } from "./login.js";
import { type Resolved, resolve } from "./resolve.js";
import { segment } from "./services.js";
import type { DigitalOceanProvider, DropletSpec } from "./settings.js";
import { OWN_PREFIX } from "./tags.js";

const LARGEST_USERDATA = 64 * 1024;

type Complain = (setting: string, code: string, message: string, fix: string) => void;

/** Throws for what would spoil every request. */
export function checkProvider({ settings, positionOf }: DigitalOceanProvider): void {
  const problems: Problem[] = [];
  if (!/^[!-~]+$/.test(settings.personal_access_token.trim())) {
    const message = "personal_access_token is empty, or holds a space or a character that no token has.";
    problems.push({ code: "bad-setting", at: positionOf("personal_access_token"), message, fix: "Copy it again." });
  }
  if (!/^https?:\/\/[^@?#]+$/.test(settings.api_root) || !URL.canParse(settings.api_root)) {
    const [message, fix] = ["api_root is not a plain HTTP address.", "Write it like https://api.digitalocean.com/v2."];
    problems.push({ code: "bad-setting", at: positionOf("api_root"), message, fix });
  }
  if (problems.length > 0) throw new ConfigError(problems);
}

function checkNames({ name, settings }: DropletSpec, complain: Complain): void {
  if (!/^[a-z0-9.-]{0,254}[a-z0-9]$/i.test(name)) {
    const fix = "Use up to 255 letters, digits, dots and dashes, ending in a letter or digit.";
    complain("name", "bad-name", `DigitalOcean refuses the name "${name}".`, fix);
  }
  for (const tag of settings.tags) {
    if (!/^[\w:-]{1,255}$/.test(tag)) {
      const fix = "Use up to 255 letters, digits, colons, dashes and underscores.";
      complain("tags", "bad-tag", `DigitalOcean refuses the tag "${tag}".`, fix);
    } else if (tag.toLowerCase().startsWith(OWN_PREFIX)) {
      complain("tags", "bad-tag", `Tags that start with "${OWN_PREFIX}" are saltern's own.`, `Rename "${tag}".`);
    }
  }
}

async function checkUserdata(spec: DropletSpec, complain: Complain): Promise<void> {
  const { setting, bytes } = await userdataSize(spec);
  if (bytes <= LARGEST_USERDATA) return;
  const message = `The user data has ${bytes} bytes, and DigitalOcean takes ${LARGEST_USERDATA}.`;
  complain(setting, "userdata-too-large", message, "Shorten it.");
}

async function checkLogin(spec: DropletSpec, { image }: Resolved, complain: Complain): Promise<void> {
  const { ssh_key_file, userdata, userdata_file } = spec.settings;
  if (!needsLogin(spec) || wantsLoginKey(spec)) return;
  if (ssh_key_file) {
    await access(ssh_key_file, constants.R_OK).catch((error) => {
      complain("ssh_key_file", "unreadable-key", `Cannot read ssh_key_file: ${messageOf(error)}.`, "Correct the path.");
    });
  }
  // User data, or an image of the user's own, may let the key in.
  if (keyNames(spec).length > 0 || userdata || userdata_file || !image?.public) return;
  const setting = ssh_key_file ? "ssh_key_file" : "key_filename";
  const fix = `Name its public half in ssh_key_names, or remove ${setting} to have a key made.`;
  complain(setting, "missing-setting", `Nothing would let ${setting} in to the droplet.`, fix);
}

function checkFit({ image, size, region }: Resolved, complain: Complain): void {
  if (region?.available === false) {
    complain("location", "unavailable", `The region ${region.slug} takes no new droplets.`, "Choose another.");
    return;
  }
  for (const [setting, thing] of [["size", size] as const, ["image", image] as const]) {
    if (!region || !thing?.regions?.length || thing.regions.includes(region.slug)) continue;
    const message = `That ${setting} is not offered in ${region.slug}.`;
    complain(setting, "unavailable", message, `Choose another, or one of ${thing.regions.join(", ")}.`);
  }
  if (size?.available === false) complain("size", "unavailable", `${size.slug} is not offered.`, "Choose another.");
  if (size && image && image.min_disk_size > size.disk) {
    const message = `The image needs a disk of ${image.min_disk_size} GB, and ${size.slug} has ${size.disk}.`;
    complain("size", "disk-too-small", message, "Choose a larger size.");
  }
}

function checkCustomImage(spec: DropletSpec, { image }: Resolved, complain: Complain): void {
  if (image?.type !== "custom") return;
  for (const setting of (["ipv6", "monitoring"] as const).filter((setting) => spec.settings[setting])) {
    complain(setting, "unavailable", `DigitalOcean offers no ${setting} with a custom image.`, `Remove ${setting}.`);
  }
  if (keyNames(spec).length > 0 || wantsLoginKey(spec)) return;
  complain("image", "missing-setting", "A custom image needs an SSH key of the account.", "Name one in ssh_key_names.");
}

async function checkNetwork(
  account: Account,
  { name, settings }: DropletSpec,
  { region }: Resolved,
  complain: Complain,
  signal: AbortSignal,
): Promise<void> {
  const { vpc_uuid, create_dns_record } = settings;
  if (vpc_uuid) {
    const path = `/vpcs/${segment(vpc_uuid)}`;
    const ask = () => account.call({ signal }, ({ other }) => other<{ region: string }>("GET", path, "vpc"));
    const vpc = await account.answers.answer([path], signal, () => ask().catch(orAbsent));
    if (!vpc || (region && vpc.region !== region.slug)) {
      const message = vpc ? `That VPC is in ${vpc.region}.` : `The account has no VPC "${vpc_uuid}".`;
      complain("vpc_uuid", "unknown-vpc", message, "Give a VPC of the droplet's region, or none for its default.");
    }
  }
  if (!create_dns_record) return;
  const dns = dnsNameFor(name, settings);
  if (!dns) {
    const fix = "Set dns_domain, or use a name like web1.example.com.";
    complain("create_dns_record", "missing-setting", `The name "${name}" does not show a DNS domain.`, fix);
  } else if (!/^(@|(\*|[\w-]+)(\.[\w-]+)*)$/.test(dns.host)) {
    complain("dns_hostname", "bad-name", `"${dns.host}" is not a DNS host name.`, "Correct dns_hostname.");
  } else if (!(await hasDomain(account, dns.domain, signal))) {
    const [setting, fix] = [settings.dns_domain ? "dns_domain" : "create_dns_record", "Add it, or set dns_domain."];
    complain(setting, "unknown-domain", `The account has no DNS domain ${dns.domain}.`, fix);
  }
}

function complainTo(problems: Problem[], spec: DropletSpec): Complain {
  return (setting, code, message, fix) => problems.push({ code, at: spec.positionOf(setting), message, fix });
}

async function localProblems(spec: DropletSpec): Promise<Problem[]> {
  const problems = otherAccount(spec, ["personal_access_token", "api_root"]);
  checkNames(spec, complainTo(problems, spec));
  await checkUserdata(spec, complainTo(problems, spec));
  return problems;
}

export async function checkOffline(spec: DropletSpec): Promise<Problem[]> {
  const lacking = (["image", "size", "location"] as const).filter((setting) => !spec.settings[setting]);
  const missing = lacking.map((setting) => {
    const message = `${spec.name} has no ${setting}, which DigitalOcean needs.`;
    return { code: "missing-setting", at: spec.positionOf("provider"), message, fix: "Set it." };
  });
  return [...missing, ...(await localProblems(spec))];
}

export async function check(account: Account, spec: DropletSpec, signal: AbortSignal): Promise<Problem[]> {
  const resolved = await resolve(account, spec, signal);
  const problems = [...resolved.problems, ...(await localProblems(spec))];
  const complain = complainTo(problems, spec);
  checkFit(resolved, complain);
  checkCustomImage(spec, resolved, complain);
  await checkLogin(spec, resolved, complain);
  await checkNetwork(account, spec, resolved, complain, signal);
  return problems;
}
