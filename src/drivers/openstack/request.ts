import { ConfigError, type Mapping, type Problem } from "../kit/index.js";
import type { Lookup } from "./catalog.js";

const NIC_KEYS = ["net-id", "net-name", "port-id", "port", "fixed_ip", "v4-fixed-ip", "v6-fixed-ip", "tag"];

async function networks(lookup: Lookup): Promise<Mapping> {
  const { nics = [], network = [] } = lookup.spec.settings;
  const joined = [network].flat().map(async (one) => {
    const wanted = typeof one === "string" ? one : (one.id ?? one.name);
    return { uuid: await lookup.id("network", wanted || JSON.stringify(one), "network") };
  });
  const described = nics.map(async (nic) => {
    const stray = Object.keys(nic).find((key) => !NIC_KEYS.includes(key));
    if (stray)
      throw lookup.fault("nics", `An entry of nics cannot have "${stray}".`, `It takes ${NIC_KEYS.join(", ")}.`);
    const uuid = await lookup.id("network", nic["net-id"] ?? nic["net-name"], "nics");
    const port = await lookup.id("port", nic["port-id"] ?? nic.port, "nics");
    if (!uuid && !port) throw lookup.fault("nics", "An entry of nics names no network or port.", "Add net-name.");
    return { uuid, port, fixed_ip: nic.fixed_ip ?? nic["v4-fixed-ip"] ?? nic["v6-fixed-ip"], tag: nic.tag };
  });
  const named = await Promise.all([...joined, ...described]);
  if (named.length > 0) return { networks: named };
  const { project } = await lookup.catalog.api.session(lookup.signal);
  const usable = (await lookup.catalog.all("network", lookup.signal)).filter(
    (one) => one.shared || one.project_id === project,
  );
  if (usable.length <= 1) return { networks: "auto" };
  const fix = `Set network to one of: ${usable.map(({ name, id }) => name || id).join(", ")}.`;
  throw lookup.fault("network", "The project has several networks, and none is named.", fix);
}

const volumeFrom = (source_type: string, uuid?: string): Mapping => ({ uuid, source_type, destination_type: "volume" });

async function disks(lookup: Lookup): Promise<Mapping> {
  const { settings } = lookup.spec;
  const { boot_from_volume, volume_size, terminate_volume, block_device_mapping, block_device_mapping_v2 } = settings;
  const bootVolume = settings.boot_volume ?? settings.root_volume;
  const mapsBoot = block_device_mapping || block_device_mapping_v2.some(({ boot_index }) => `${boot_index}` === "0");
  const image = settings.image && !bootVolume ? await lookup.pick("image", settings.image, "image") : undefined;
  if (image && image.status !== "active") {
    throw lookup.fault("image", `The image "${settings.image}" is ${image.status}.`, "Use one that is active.");
  }
  if (!image && !bootVolume && !mapsBoot) throw lookup.fault("image", "No image is set.", "Set image, or boot_volume.");

  const existing = async (wanted: string, setting: string): Promise<Mapping> =>
    volumeFrom("volume", await lookup.id("volume", wanted, setting));
  const mappings: Mapping[] = [];
  const boot = { boot_index: 0, delete_on_termination: terminate_volume };
  if (bootVolume) mappings.push({ ...(await existing(bootVolume, "boot_volume")), ...boot });
  const fromVolume = image && boot_from_volume && !mapsBoot;
  if (fromVolume) {
    const volume_type = await lookup.id("volume_type", settings.volume_type, "volume_type");
    mappings.push({ ...volumeFrom("image", image.id), volume_size, volume_type, ...boot });
  }
  for (const volume of settings.volumes) {
    mappings.push({ ...(await existing(volume, "volumes")), boot_index: -1, delete_on_termination: false });
  }
  mappings.push(...block_device_mapping_v2);
  const bootsVolume = mappings.some((one) => `${one.boot_index}` === "0" && one.destination_type !== "local");
  return {
    imageRef: bootsVolume ? undefined : image?.id,
    block_device_mapping,
    block_device_mapping_v2: mappings.length > 0 ? mappings : undefined,
  };
}

async function flavor(lookup: Lookup): Promise<Mapping> {
  const { size, flavor } = lookup.spec.settings;
  if (!size && !flavor) throw lookup.fault("size", "No size is set.", "See --list-sizes.");
  return { flavorRef: await lookup.id("flavor", size ?? flavor, "size") };
}

/** They are used only once the server runs, which would be late to learn of a mistake. */
async function floatingAddresses(lookup: Lookup): Promise<Mapping> {
  const { ips, ip_pool, nat_destination } = lookup.spec.settings;
  for (const address of ips) await lookup.pick("floating_ip", address, "ips");
  await lookup.id("network", nat_destination, "nat_destination");
  if (ip_pool && !(await lookup.pick("network", ip_pool, "ip_pool"))["router:external"]) {
    throw lookup.fault("ip_pool", `"${ip_pool}" is not an external network.`, "Name one that is.");
  }
  return {};
}

async function placement(lookup: Lookup): Promise<Mapping> {
  const { availability_zone, scheduler_hints, group } = lookup.spec.settings;
  // An administrator may write ZONE:HOST.
  await lookup.id("availability_zone", availability_zone?.split(":")[0], "availability_zone");
  const hints = { ...scheduler_hints, ...(group && { group: await lookup.id("server_group", group, "group") }) };
  return { availability_zone, hints: Object.keys(hints).length > 0 ? hints : undefined };
}

async function securityGroups(lookup: Lookup): Promise<Mapping> {
  const named = lookup.spec.settings.security_groups;
  const groups = await Promise.all(
    named.map(async (name) => ({ name: await lookup.id("security_group", name, "security_groups") })),
  );
  return groups.length > 0 ? { security_groups: groups } : {};
}

async function keyPair(lookup: Lookup): Promise<Mapping> {
  return { key_name: await lookup.id("keypair", lookup.spec.settings.ssh_key_name, "ssh_key_name") };
}

export interface ServerFields extends Mapping {
  block_device_mapping?: Mapping[];
  block_device_mapping_v2?: Mapping[];
  hints?: Mapping;
}

/** The fields of Nova's create that name other things. Throws one `ConfigError` with every fault of the settings. */
export async function resolveFields(lookup: Lookup): Promise<ServerFields> {
  const parts = [disks, flavor, networks, securityGroups, keyPair, placement, floatingAddresses];
  const problems: Problem[] = [];
  const fields: ServerFields = {};
  for (const outcome of await Promise.allSettled(parts.map((part) => part(lookup)))) {
    if (outcome.status === "fulfilled") Object.assign(fields, outcome.value);
    else if (outcome.reason instanceof ConfigError) problems.push(...outcome.reason.problems);
    else throw outcome.reason;
  }
  if (problems.length === 0) return fields;
  lookup.catalog.forget();
  throw new ConfigError(problems);
}
