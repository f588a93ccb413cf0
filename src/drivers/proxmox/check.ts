import { Findings, isMapping, needsLogin, otherAccount, type Problem, type SettingPath } from "../kit/index.js";
import type { Cluster, Form } from "./api.js";
import { allGuests, fixedAddresses, guestById, hasAgent, isFree, type Listed, read } from "./guests.js";
import { ALL_PARAMETERS, CONFIG_PARAMETERS, CREATE_PARAMETERS, isAmong, isDisk, partsOf } from "./parameters.js";
import { hasCloudInit, type Plan, planFor, wantsLoginKey } from "./plan.js";
import type { GuestSpec } from "./settings.js";

const WHOLE_NUMBERS = ["cores", "sockets", "vcpus", "memory", "swap", "balloon"];
const DNS_NAME = /^[a-z\d]([a-z\d-]*[a-z\d])?(\.[a-z\d]([a-z\d-]*[a-z\d])?)*$/i;

/** Where a parameter was written, in either dialect. */
function placeOf({ settings }: GuestSpec, key: string, topLevel = key): SettingPath {
  const map = (["create", "clone"] as const).find((name) => isMapping(settings[name]) && key in settings[name]);
  return map ? [map, key] : topLevel;
}

/** What the checks of one machine share. */
interface Checking {
  cluster: Cluster;
  spec: GuestSpec;
  plan: Plan;
  found: Findings;
  signal: AbortSignal;
}

async function checkNames({ cluster, spec, plan, found, signal }: Checking): Promise<void> {
  const { node, request, config, source, type } = plan;
  async function named(setting: SettingPath, noun: string, wanted: string, path: string, field: string, query?: Form) {
    const things = await cluster.once<Form[]>(path, signal, query);
    return found.named(setting, noun, wanted, things, (thing) => [`${thing[field]}`]);
  }
  const nodeSetting = placeOf(spec, source ? "target" : "node", spec.settings.host ? "host" : "default_host");
  const status = (await named(nodeSetting, "node", node, "/nodes", "node"))?.status;
  if (status && status !== "online") found.unavailable(nodeSetting, `The node ${node} is ${status}.`);
  if (status !== "online") return;
  const storage = (setting: SettingPath, name: string) =>
    named(setting, `storage on ${node} called`, name, `/nodes/${node}/storage`, "storage");
  async function volume(setting: SettingPath, volid: string, holds: string): Promise<void> {
    const [name = "", rest = ""] = volid.split(":");
    const content = (await storage(setting, name))?.content;
    const files = `/nodes/${node}/storage/${name}/content`;
    // Only a user who may change the storage is shown its snippets.
    const showsSnippets = async () =>
      (await cluster.once<Form[]>(files, signal)).some((one) => one.volid?.includes(":snippets/"));
    if (content && (/^(iso|vztmpl)\//.test(rest) || (holds === "snippets" && (await showsSnippets())))) {
      await named(setting, "file", volid, files, "volid");
    } else if (content && !content.split(",").includes(holds)) {
      found.unavailable(setting, `The storage ${name} holds ${content}, and not ${holds}.`);
    }
  }
  const disks = type === "qemu" ? "images" : "rootdir";
  if (request.pool) await named(placeOf(spec, "pool"), "pool", request.pool, "/pools", "poolid");
  if (request.storage) await volume(placeOf(spec, "storage"), request.storage, disks);
  if (request.ostemplate) await volume(placeOf(spec, "ostemplate", "image"), request.ostemplate, "vztmpl");
  for (const [key, value] of Object.entries(config)) {
    const bridge = /^net\d+$/.test(key) && partsOf(value).get("bridge");
    if (bridge)
      await named(placeOf(spec, key), "bridge", bridge, `/nodes/${node}/network`, "iface", { type: "any_bridge" });
    const volid =
      (isDisk(key) || key === "cdrom") && /(?:^|,file=|,volume=|^file=|^volume=)([\w.-]+:[^,]+)/.exec(value)?.[1];
    if (volid) await volume(placeOf(spec, key), volid, disks);
  }
  for (const snippet of partsOf(config.cicustom).values()) {
    if (snippet) await volume(placeOf(spec, "cicustom"), snippet, "snippets");
  }
}

function checkParameters({ spec, plan: { type, config }, found }: Checking): void {
  for (const key of WHOLE_NUMBERS.filter((one) => !/^(current=)?\d+$/.test(config[one] ?? "0"))) {
    const fix = key === "memory" || key === "swap" ? "Give it in MiB, with no unit." : "Correct it.";
    found.bad(placeOf(spec, key), `${key} must be a whole number, not "${config[key]}".`, fix);
  }
  const taken = [...CONFIG_PARAMETERS[type], ...CREATE_PARAMETERS[type]];
  for (const key of Object.keys(spec.written).filter((one) => isAmong(ALL_PARAMETERS, one) && !isAmong(taken, one))) {
    found.ignored(key, `${key} has no effect on a ${type === "qemu" ? "VM" : "container"}.`, "Remove it.");
  }
  const inItsPlace = { size: "cores and memory", disk: type === "qemu" ? "a further disk, such as scsi1" : "rootfs" };
  for (const key of (["size", "disk"] as const).filter((one) => spec.settings[one])) {
    found.ignored(key, `${key} has no effect in Proxmox.`, `Use ${inItsPlace[key]}.`);
  }
}

function checkLogin({ spec, plan: { type, source, config: own }, found }: Checking): void {
  const { ssh_host, ip_address, agent_get_ip, use_dns } = spec.settings;
  const config = { ...source?.config, ...own };
  const isKnown = ssh_host || (!agent_get_ip && (ip_address || fixedAddresses(config).length > 0));
  if (use_dns && !ip_address) {
    found.add("use_dns", "no-address", `DNS has no address for ${spec.name}.`, "Add its record, or set ip_address.");
  } else if (!isKnown && (type === "qemu" ? !hasAgent(config) : !config.net0)) {
    const fix =
      type === "qemu"
        ? "Set agent: 1 for an image with the guest agent, or an address in ipconfig0 or ip_address."
        : "Set net0 or ip_address.";
    found.add("ip_address", "no-address", "Nothing would give the guest's address.", fix);
  }
  if (wantsLoginKey(spec) && (type === "qemu" ? !hasCloudInit(config) : source)) {
    const message = `There is no way to log in: Proxmox can give a key only to a new container, or to a VM with a cloud-init drive.`;
    found.missing("key_filename", message, "Set key_filename or password in the profile.");
  }
}

/** The listing has no name for a new guest. One that is still being made has none at all, and may be this machine. */
async function nameOf(cluster: Cluster, { vmid, name }: Listed, signal: AbortSignal): Promise<string | undefined> {
  if (name) return name;
  const guest = await guestById(cluster, `${vmid}`, signal);
  return guest && read(guest).phase !== "starting" ? read(guest).name : undefined;
}

/** A fixed address or VMID serves one machine. `claims` holds those of the machines that this run has checked. */
async function checkUnique({ cluster, spec, plan, found, signal }: Checking, claims: Map<string, string>) {
  const { name, settings } = spec;
  function claim(setting: SettingPath, what: string, holder = claims.get(what)): void {
    claims.set(what, holder ?? name);
    if (holder && holder !== name)
      found.add(setting, "already-taken", `${what} is taken by ${holder}.`, `Give ${name} its own.`);
  }
  if (plan.vmid) {
    const rows = await cluster.once<Listed[]>("/cluster/resources", signal, { type: "vm" });
    const row = rows.find(({ vmid }) => `${vmid}` === plan.vmid);
    const isHidden = !row && !(await isFree(cluster, plan.vmid, signal));
    const holder = isHidden ? "another user's guest" : row && (await nameOf(cluster, row, signal));
    claim(placeOf(spec, plan.source ? "newid" : "vmid", "vmid"), `The VMID ${plan.vmid}`, holder);
  }
  const address = settings.ip_address?.split("/")[0] ?? fixedAddresses({ ...plan.source?.config, ...plan.config })[0];
  if (!address || !needsLogin(spec)) return;
  const guests = await cluster.answers.answer(["guests"], signal, () => allGuests(cluster, signal));
  const holder = guests.find(({ status, config }) => status === "running" && fixedAddresses(config).includes(address));
  claim(
    settings.ip_address ? "ip_address" : placeOf(spec, plan.type === "qemu" ? "ipconfig0" : "net0"),
    `The address ${address}`,
    holder && read(holder).name,
  );
}

export async function checkOffline(spec: GuestSpec): Promise<Problem[]> {
  const found = new Findings(spec);
  const { userdata, userdata_file, ip_address, ignore_cidr } = spec.settings;
  if (!DNS_NAME.test(spec.name)) {
    found.add("name", "bad-name", `Proxmox refuses the name "${spec.name}".`, "Use letters, digits, dots and dashes.");
  }
  if (userdata || userdata_file) {
    const fix = "Put it in a snippets storage, and name it in cicustom.";
    found.add(
      userdata_file ? "userdata_file" : "userdata",
      "unsupported-setting",
      "Proxmox's API takes no user data.",
      fix,
    );
  }
  found.addresses("ip_address", ip_address ? [ip_address] : []);
  found.addresses("ignore_cidr", ignore_cidr);
  const written = { ...spec.written, ...spec.settings.create };
  for (const key of ["force", "archive", "restore", "template"].filter((one) => written[one] && written[one] !== "0")) {
    const message = `${key} is not supported: saltern makes new guests that run, and overwrites none.`;
    found.add(placeOf(spec, key), "unsupported-setting", message, "Remove it.");
  }
  return [...found.problems, ...otherAccount(spec, ["url", "port", "user", "token"])];
}

export async function check(
  cluster: Cluster,
  claims: Map<string, string>,
  spec: GuestSpec,
  signal: AbortSignal,
): Promise<Problem[]> {
  const found = new Findings(spec);
  const plan = await planFor(cluster, spec, found, signal);
  if (plan) {
    const checking = { cluster, spec, plan, found, signal };
    await checkNames(checking);
    checkParameters(checking);
    await checkUnique(checking, claims);
    if (needsLogin(spec)) checkLogin(checking);
  }
  return [...(await checkOffline(spec)), ...found.problems];
}
