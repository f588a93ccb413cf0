import { Findings, needsLogin, orAbsent, otherAccount, type Problem } from "../kit/index.js";
import type { Account } from "./account.js";
import { dnsNameFor, hasDomain } from "./dns.js";
import { keyNames, wantsLoginKey } from "./login.js";
import { type Resolved, resolve } from "./resolve.js";
import { segment } from "./services.js";
import type { DigitalOceanProvider, DropletSpec } from "./settings.js";
import { OWN_PREFIX } from "./tags.js";

const LARGEST_USERDATA = 64 * 1024;

/** Throws for what would spoil every request. */
export function checkProvider(provider: DigitalOceanProvider): void {
  const { personal_access_token, api_root } = provider.settings;
  const found = new Findings(provider);
  if (!/^[!-~]+$/.test(personal_access_token.trim())) {
    const message = "personal_access_token is empty, or holds a space or a character that no token has.";
    found.bad("personal_access_token", message, "Copy it again.");
  }
  if (!/^https?:\/\/[^@?#]+$/.test(api_root) || !URL.canParse(api_root)) {
    found.bad("api_root", "api_root is not a plain HTTP address.", "Write it like https://api.digitalocean.com/v2.");
  }
  found.throwIfAny();
}

function checkNames({ name, settings }: DropletSpec, found: Findings): void {
  if (!/^[a-z0-9.-]{0,254}[a-z0-9]$/i.test(name)) {
    const fix = "Use up to 255 letters, digits, dots and dashes, ending in a letter or digit.";
    found.add("name", "bad-name", `DigitalOcean refuses the name "${name}".`, fix);
  }
  for (const tag of settings.tags) {
    if (!/^[\w:-]{1,255}$/.test(tag)) {
      const fix = "Use up to 255 letters, digits, colons, dashes and underscores.";
      found.add("tags", "bad-tag", `DigitalOcean refuses the tag "${tag}".`, fix);
    } else if (tag.toLowerCase().startsWith(OWN_PREFIX)) {
      found.add("tags", "bad-tag", `Tags that start with "${OWN_PREFIX}" are saltern's own.`, `Rename "${tag}".`);
    }
  }
}

function checkLogin(spec: DropletSpec, { image, found }: Resolved): void {
  const { ssh_key_file, userdata, userdata_file } = spec.settings;
  if (!needsLogin(spec) || wantsLoginKey(spec)) return;
  // User data, or an image of the user's own, may let the key in.
  if (keyNames(spec).length > 0 || userdata || userdata_file || !image?.public) return;
  const setting = ssh_key_file ? "ssh_key_file" : "key_filename";
  const fix = `Name its public half in ssh_key_names, or remove ${setting} to have a key made.`;
  found.missing(setting, `Nothing would let ${setting} in to the droplet.`, fix);
}

function checkFit({ image, size, region, found }: Resolved): undefined {
  if (region?.available === false) {
    return found.unavailable("location", `The region ${region.slug} takes no new droplets.`);
  }
  for (const [setting, thing] of [["size", size] as const, ["image", image] as const]) {
    if (!region || !thing?.regions?.length || thing.regions.includes(region.slug)) continue;
    const message = `That ${setting} is not offered in ${region.slug}.`;
    found.unavailable(setting, message, `Choose another, or one of ${thing.regions.join(", ")}.`);
  }
  if (size?.available === false) found.unavailable("size", `${size.slug} is not offered.`);
  if (size && image && image.min_disk_size > size.disk) {
    const message = `The image needs a disk of ${image.min_disk_size} GB, and ${size.slug} has ${size.disk}.`;
    found.add("size", "disk-too-small", message, "Choose a larger size.");
  }
}

function checkCustomImage(spec: DropletSpec, { image, found }: Resolved): void {
  if (image?.type !== "custom") return;
  for (const setting of (["ipv6", "monitoring"] as const).filter((setting) => spec.settings[setting])) {
    found.unavailable(setting, `DigitalOcean offers no ${setting} with a custom image.`, `Remove ${setting}.`);
  }
  if (keyNames(spec).length > 0 || wantsLoginKey(spec)) return;
  found.missing("image", "A custom image needs an SSH key of the account.", "Name one in ssh_key_names.");
}

async function checkNetwork(
  account: Account,
  { name, settings }: DropletSpec,
  { region, found }: Resolved,
  signal: AbortSignal,
): Promise<void> {
  const { vpc_uuid, create_dns_record } = settings;
  if (vpc_uuid) {
    const path = `/vpcs/${segment(vpc_uuid)}`;
    const ask = () => account.fetch<{ region: string }>("GET", path, "vpc", { signal });
    const vpc = await account.answers.answer([path], signal, () => ask().catch(orAbsent));
    if (!vpc || (region && vpc.region !== region.slug)) {
      const message = vpc ? `That VPC is in ${vpc.region}.` : `The account has no VPC "${vpc_uuid}".`;
      found.add("vpc_uuid", "unknown-vpc", message, "Give a VPC of the droplet's region, or none for its default.");
    }
  }
  if (!create_dns_record) return;
  const dns = dnsNameFor(name, settings);
  if (!dns) {
    const fix = "Set dns_domain, or use a name like web1.example.com.";
    found.missing("create_dns_record", `The name "${name}" does not show a DNS domain.`, fix);
  } else if (!/^(@|(\*|[\w-]+)(\.[\w-]+)*)$/.test(dns.host)) {
    found.add("dns_hostname", "bad-name", `"${dns.host}" is not a DNS host name.`, "Correct dns_hostname.");
  } else if (!(await hasDomain(account, dns.domain, signal))) {
    const [setting, fix] = [settings.dns_domain ? "dns_domain" : "create_dns_record", "Add it, or set dns_domain."];
    found.add(setting, "unknown-domain", `The account has no DNS domain ${dns.domain}.`, fix);
  }
}

async function localProblems(spec: DropletSpec): Promise<Problem[]> {
  const found = new Findings(spec);
  checkNames(spec, found);
  await found.userdataFits(spec, "DigitalOcean", LARGEST_USERDATA);
  return [...otherAccount(spec, ["personal_access_token", "api_root"]), ...found.problems];
}

export async function checkOffline(spec: DropletSpec): Promise<Problem[]> {
  const found = new Findings(spec);
  for (const setting of (["image", "size", "location"] as const).filter((setting) => !spec.settings[setting])) {
    found.missing("provider", `${spec.name} has no ${setting}, which DigitalOcean needs.`, "Set it.");
  }
  return [...found.problems, ...(await localProblems(spec))];
}

export async function check(account: Account, spec: DropletSpec, signal: AbortSignal): Promise<Problem[]> {
  const resolved = await resolve(account, spec, signal);
  const { problems } = resolved.found;
  problems.push(...(await localProblems(spec)));
  checkFit(resolved);
  checkCustomImage(spec, resolved);
  checkLogin(spec, resolved);
  await checkNetwork(account, spec, resolved, signal);
  return problems;
}
