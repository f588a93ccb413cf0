import { Findings, isMapping, type Mapping, needsLogin } from "../kit/index.js";
import type { Cluster, Form } from "./api.js";
import { type Listed, pathOf } from "./guests.js";
import { CONFIG_PARAMETERS, CREATE_PARAMETERS, isAmong } from "./parameters.js";
import type { GuestSpec, Technology } from "./settings.js";

/** What a profile asks for, in whichever of the two dialects it is written. */
export interface Plan {
  type: Technology;
  /** Where the guest will run. */
  node: string;
  /** Set only if the profile chooses it. */
  vmid?: string;
  source?: Listed & { config: Mapping };
  /** What only the call that creates or clones takes. */
  request: Form;
  /** The guest's configuration. A clone gets it in a second call. */
  config: Form;
}

const asForm = (values: unknown): Form => {
  const given = Object.entries(isMapping(values) ? values : {}).filter(
    ([, value]) => value !== undefined && value !== null,
  );
  return Object.fromEntries(
    given.map(([key, value]) => [key, `${typeof value === "boolean" ? Number(value) : value}`]),
  );
};

const only = (values: Form, keep: (key: string) => boolean): Form =>
  Object.fromEntries(Object.entries(values).filter(([key]) => keep(key)));

/** Indexed keys such as `net0` are found by what was written. */
const topLevel = ({ written, settings }: GuestSpec, parameters: string[]): Form =>
  only(asForm({ ...written, ...settings }), (key) => isAmong(parameters, key));

export const isClone = ({ settings: { clone } }: GuestSpec): boolean =>
  isMapping(clone) ? Object.keys(clone).length > 0 : clone === true;

export const fixedVmid = ({ settings: { vmid, clone, create } }: GuestSpec): string | undefined =>
  asForm(clone).newid ?? asForm(create).vmid ?? vmid?.toString();

export function wantsLoginKey(spec: GuestSpec): boolean {
  const { key_filename, password, ssh_agent } = spec.settings;
  return needsLogin(spec) && !key_filename && !password && !ssh_agent;
}

export function configOf(spec: GuestSpec, type: Technology): Form {
  const { ip_address, gw, create } = spec.settings;
  const inCreate = only(asForm(isClone(spec) ? {} : create), (key) => isAmong(CONFIG_PARAMETERS[type], key));
  const config = { ...topLevel(spec, CONFIG_PARAMETERS[type]), ...inCreate };
  if (type === "lxc" && ip_address && !config.net0) {
    const address = ip_address.includes("/") ? ip_address : `${ip_address}/24`;
    config.net0 = `${isClone(spec) ? "" : "name=eth0,bridge=vmbr0,"}ip=${address}${gw ? `,gw=${gw}` : ""}`;
  }
  // Proxmox wants the keys URL-encoded inside the form. One dialect did that for the user, and the other did not.
  if (config.sshkeys && /\s/.test(config.sshkeys.trim())) config.sshkeys = encodeURIComponent(config.sshkeys.trim());
  return config;
}

async function clonePlan(
  cluster: Cluster,
  spec: GuestSpec,
  found: Findings,
  signal: AbortSignal,
): Promise<Plan | undefined> {
  const { clone, clone_from, clone_full, clone_format, clone_description, technology, host, default_host } =
    spec.settings;
  const { vmid = clone_from, newid, node, name, hostname, target, description, ...given } = asForm(clone);
  const setting = isMapping(clone) ? ["clone", "vmid"] : "clone_from";
  if (!vmid) return found.missing(setting, "Nothing says what to clone.", "Give the source's VMID.");
  const rows = await cluster.once<Listed[]>("/cluster/resources", signal, { type: "vm" });
  const row = found.named(setting, "guest or template", vmid.replace(/^[^:]*:/, ""), rows, (one) =>
    /^(.*:)?\d+$/.test(vmid) ? [`${one.vmid}`] : [`${one.name}`, `${one.vmid}`],
  );
  if (!row) return undefined;
  if (technology && technology !== row.type) {
    return found.bad("technology", `The source ${row.vmid} is of ${row.type}.`, `Write ${row.type}.`);
  }
  const source = { ...row, config: await cluster.once<Mapping>(`${pathOf(row)}/config`, signal) };
  const { pool, storage, bwlimit } = topLevel(spec, CREATE_PARAMETERS[row.type]);
  const isFull = given.full ? given.full === "1" : (clone_full ?? !source.config.template);
  const copying = isFull && { storage, format: row.type === "qemu" ? clone_format : undefined };
  const destination = target ?? host ?? default_host ?? row.node;
  const placing = { pool, bwlimit, target: destination === row.node ? undefined : destination };
  const request = { ...asForm({ full: clone_full, ...copying, ...placing }), ...given };
  const config = { ...asForm({ description: description ?? clone_description }), ...configOf(spec, row.type) };
  return { type: row.type, node: destination, vmid: fixedVmid(spec), source, request, config };
}

function createPlan(spec: GuestSpec, found: Findings): Plan | undefined {
  const { create, image, pubkey, password, technology, host, default_host } = spec.settings;
  const { node = host ?? default_host, vmid, name, hostname, start, ...given } = asForm(create);
  const type = technology ?? (image || given.ostemplate || spec.written.ostemplate ? "lxc" : "qemu");
  if (!node) return found.missing(create ? "create" : "host", "Nothing says which node to use.", "Set host.");
  const request = {
    ...asForm(type === "lxc" && { ostemplate: image, "ssh-public-keys": pubkey, password }),
    ...topLevel(spec, CREATE_PARAMETERS[type]),
    ...only(given, (key) => !isAmong(CONFIG_PARAMETERS[type], key)),
  };
  if (type === "lxc" && !request.ostemplate) {
    return found.missing("image", "A container needs an image.", "See --list-images.");
  }
  return { type, node, vmid: fixedVmid(spec), request, config: configOf(spec, type) };
}

/** `undefined` only if something was added to `found`. */
export const planFor: typeof clonePlan = async (cluster, spec, found, signal) =>
  isClone(spec) ? clonePlan(cluster, spec, found, signal) : createPlan(spec, found);

export async function checkedPlan(cluster: Cluster, spec: GuestSpec, signal: AbortSignal): Promise<Plan> {
  const found = new Findings(spec);
  const plan = await planFor(cluster, spec, found, signal);
  found.throwIfAny();
  return plan as Plan;
}

export const hasCloudInit = (config: Mapping): boolean =>
  Object.entries(config).some(([key, value]) => /^(ide|sata|scsi)\d+$/.test(key) && /[:-]cloudinit\b/.test(`${value}`));
