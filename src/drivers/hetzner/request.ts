import {
  Findings,
  type Mapping,
  md5Fingerprint,
  needsLogin,
  otherAccount,
  type Problem,
  publicHalf,
} from "../kit/index.js";
import { type Kinds, namesOf, type Project } from "./api.js";
import { LABEL_TEXT, OWN_PREFIX } from "./labels.js";
import { locationOf, type ServerSpec } from "./settings.js";

const LARGEST_USERDATA = 32 * 1024;
const HOST_NAME = /^(?=.{1,253}$)[a-z\d]([a-z\d-]{0,61}[a-z\d])?(\.[a-z\d]([a-z\d-]{0,61}[a-z\d])?)*$/i;

type Attachment = "ssh_keys" | "networks" | "volumes" | "firewalls" | "placement_groups";

export const imageNames = ({ name, description, id }: Kinds["images"]): string[] => [name ?? description, `${id}`];

/** With no key, Hetzner sets a root password that must be changed at the first login. */
export function wantsLoginKey(spec: ServerSpec): boolean {
  const { ssh_keys, private_key, key_filename } = spec.settings;
  return needsLogin(spec) && ssh_keys.length === 0 && !private_key && !key_filename;
}

/** The body of `POST /servers`, with an id for each name. It is good only if nothing was added to `found`. */
export async function serverRequest(
  project: Project,
  { name, settings }: ServerSpec,
  found: Findings,
  signal: AbortSignal,
): Promise<Mapping & { ssh_keys: string[] }> {
  async function each<Kind extends Attachment>(kind: Kind, noun: string, wanted: string[], setting: string = kind) {
    const things = wanted.length > 0 ? await project.all(kind, signal) : [];
    return wanted.flatMap((one) => found.named(setting, noun, one, things, namesOf) ?? []);
  }
  const missing = (setting: string) => found.missing(setting, `A server needs ${setting}.`, `See --list-${setting}s.`);

  const [types, images, locations] = await Promise.all([
    project.all("server_types", signal),
    project.all("images", signal),
    project.all("locations", signal),
  ]);
  const type = settings.size ? found.named("size", "server type", settings.size, types, namesOf) : missing("size");
  const architecture = type?.architecture ?? "x86";
  const fitting = images.filter((image) => image.architecture === architecture);
  const image = settings.image
    ? found.named("image", `${architecture} image`, settings.image, fitting, imageNames)
    : missing("image");
  const [wanted, placing] = [locationOf(settings), settings.location ? "location" : "datacenter"];
  const location = wanted ? found.named(placing, "location", wanted, locations, (one) => [one.name]) : undefined;
  const networks = await each("networks", "network", settings.networks);
  const volumes = await each("volumes", "volume", settings.volumes);
  const groups = settings.placement_group ? [settings.placement_group] : [];
  const [group] = await each("placement_groups", "placement group", groups, "placement_group");
  const place = location?.name ?? volumes[0]?.location.name;

  const offered = type?.locations.map((one) => one.name);
  if (place && offered && !offered.includes(place)) {
    const fix = `Choose another size, or one of ${offered.join(", ")}.`;
    found.unavailable("size", `${settings.size} is not offered in ${place}.`, fix);
  }
  if (type && image && image.disk_size > type.disk) {
    const message = `The image needs a disk of ${image.disk_size} GB, and ${type.name} has ${type.disk}.`;
    found.add("size", "disk-too-small", message, "Choose a larger size.");
  }
  for (const volume of volumes.filter((one) => one.location.name !== place)) {
    const message = `The volume ${volume.name} is in ${volume.location.name}, and the server would be in ${place}.`;
    found.unavailable("volumes", message, "Put them in one location.");
  }
  for (const network of networks) {
    if (!location || network.subnets.some((subnet) => subnet.network_zone === location.network_zone)) continue;
    const message = `The network ${network.name} has no subnet in ${location.network_zone}, where ${place} is.`;
    found.unavailable("networks", message, "Add one, or choose another location.");
  }
  return {
    name,
    server_type: type?.name,
    image: `${image?.id}`,
    location: place,
    ssh_keys: (await each("ssh_keys", "SSH key", settings.ssh_keys)).map((key) => key.name),
    networks: networks.map(({ id }) => id),
    firewalls: (await each("firewalls", "firewall", settings.firewalls)).map(({ id }) => ({ firewall: id })),
    ...(volumes.length > 0 && { volumes: volumes.map(({ id }) => id), automount: settings.automount }),
    placement_group: group?.id,
    public_net: settings.public_net,
  };
}

export function checkLabels({ settings }: ServerSpec, found: Findings): void {
  for (const [key, value] of Object.entries(settings.labels)) {
    if (key.startsWith(OWN_PREFIX)) {
      found.add(["labels", key], "bad-tag", `Labels that start with "${OWN_PREFIX}" are saltern's own.`, "Rename it.");
    } else if (!LABEL_TEXT.test(key.replace(/^[a-z\d.-]+\//, "")) || (value && !LABEL_TEXT.test(value))) {
      const fix = "Use up to 63 letters, digits, dots, dashes and underscores, with a letter or digit at each end.";
      found.add(["labels", key], "bad-tag", `Hetzner refuses the label ${key}: "${value}".`, fix);
    }
  }
}

function checkAddress({ settings }: ServerSpec, found: Findings): void {
  const { networks, public_net, ssh_interface, ssh_host } = settings;
  const isPublic = !public_net || public_net.enable_ipv4 || public_net.enable_ipv6;
  if (networks.length === 0 && (!isPublic || (ssh_interface === "private" && !ssh_host))) {
    found.missing(
      isPublic ? "ssh_interface" : "public_net",
      "The server would have no private address.",
      "Name a network in networks.",
    );
  } else if (!isPublic && ssh_interface === "public") {
    found.bad("ssh_interface", "The server would have no public address.", "Write private.");
  }
}

/** For a server that only `ssh_keys` can let in: one with a public image and no user data. */
async function checkKeyPair(spec: ServerSpec, found: Findings, keys: Kinds["ssh_keys"][]): Promise<void> {
  const { ssh_keys, private_key, key_filename, ssh_agent } = spec.settings;
  const setting = private_key ? "private_key" : "key_filename";
  const files = [private_key, key_filename].flatMap((path) => path ?? []);
  if (files.length === 0) return;
  if (ssh_keys.length > 0) {
    const halves = await Promise.all(files.map((path) => publicHalf(spec, path)));
    const fits = (half: unknown): boolean => keys.some((key) => key.fingerprint === md5Fingerprint(`${half}`));
    // A file that cannot be used, or a name that is not found, has been reported already.
    const isUnknown = halves.some((half) => typeof half !== "string") || keys.length === 0;
    if (ssh_agent || isUnknown || halves.some(fits)) return;
  }
  const fix = `Name its public half in ssh_keys, or remove ${setting}${ssh_keys.length > 0 ? " and ssh_keys" : ""} to have a key made.`;
  found.missing(setting, `Nothing would let ${setting} in to the server.`, fix);
}

/** Its holder may be this very machine, from an earlier run. */
async function checkVolumesFree(project: Project, spec: ServerSpec, found: Findings, signal: AbortSignal) {
  for (const { name, server } of await project.named("volumes", spec.settings.volumes, signal)) {
    const holder = server ? await project.server(server, signal) : undefined;
    if (!holder || holder.name === spec.name) continue;
    found.add("volumes", "in-use", `The volume ${name} is attached to ${holder.name}.`, "Detach it first.");
  }
}

export async function checkOffline(spec: ServerSpec): Promise<Problem[]> {
  const found = new Findings(spec);
  if (!HOST_NAME.test(spec.name)) {
    found.add("name", "bad-name", `Hetzner refuses the name "${spec.name}".`, "Use letters, digits, dots and dashes.");
  }
  const { location, datacenter } = spec.settings;
  if (location && datacenter && !`${datacenter}-dc`.startsWith(`${location}-dc`)) {
    found.bad("datacenter", `The datacenter ${datacenter} is not in the location ${location}.`, "Set only location.");
  }
  checkLabels(spec, found);
  await found.userdataFits(spec, "Hetzner", LARGEST_USERDATA);
  return [...found.problems, ...otherAccount(spec, ["key", "api_root"])];
}

export async function check(project: Project, spec: ServerSpec, signal: AbortSignal): Promise<Problem[]> {
  const found = new Findings(spec);
  const { image } = await serverRequest(project, spec, found, signal);
  const type = (await project.all("images", signal)).find(({ id }) => `${id}` === image)?.type;
  const { ssh_keys, private_key, key_filename, ssh_agent, password, userdata, userdata_file } = spec.settings;
  checkAddress(spec, found);
  await checkVolumesFree(project, spec, found, signal);
  if (needsLogin(spec) && ssh_keys.length > 0 && !(private_key || key_filename || ssh_agent || password)) {
    const fix = "Set private_key or ssh_agent, or remove ssh_keys to have a key made.";
    found.missing("ssh_keys", "There is no private key to log in with, for ssh_keys.", fix);
  }
  if (needsLogin(spec) && !userdata && !userdata_file && type !== "snapshot" && type !== "backup") {
    await checkKeyPair(spec, found, await project.named("ssh_keys", ssh_keys, signal));
  }
  return [...(await checkOffline(spec)), ...found.problems];
}
