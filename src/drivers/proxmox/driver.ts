import { lookup } from "node:dns/promises";
import pLimit from "p-limit";
import {
  CloudError,
  chooseAddress,
  cloudDriver,
  codeOf,
  type Driver,
  type DriverContext,
  type Mapping,
  needsLogin,
  type ProviderSpec,
  type Removal,
  registerSecret,
  tlsOf,
  withoutApiPassword,
} from "../kit/index.js";
import { Cluster, type Form } from "./api.js";
import { check, checkOffline } from "./check.js";
import { catalog, clusterFunctions, guestActions } from "./commands.js";
import { launch, setUp } from "./create.js";
import {
  allGuests,
  changeGuest,
  configure,
  fixedAddresses,
  type Guest,
  guestById,
  isUnconfigured,
  labelsOf,
  notesWith,
  pathOf,
  power,
  read,
} from "./guests.js";
import { ALL_PARAMETERS, isDisk, partsOf } from "./parameters.js";
import { configOf, fixedVmid, isClone, wantsLoginKey } from "./plan.js";
import type { GuestSpec, ProxmoxSettings } from "./settings.js";

const FIXED = [
  ...["technology", "image", "vmid", "create", "clone", "clone_from", "clone_full", "clone_format", "ip_address", "gw"],
  ...ALL_PARAMETERS.filter((name) => name !== "tags"),
];

const tagsIn = (text: unknown): string[] => `${text ?? ""}`.split(/[;,\s]+/).filter(Boolean);

/** Every node of a cluster shares its certificate authority, whichever of them `url` names. */
async function clusterId(cluster: Cluster, signal: AbortSignal): Promise<string> {
  const [first] = await cluster.onlineNodes(signal);
  const certificates = await cluster.get<Form[]>(`/nodes/${first?.node}/certificates/info`, signal);
  const fingerprint = certificates.find(({ filename }) => filename === "pve-root-ca.pem")?.fingerprint;
  if (!fingerprint) throw new CloudError("bad-reply", "Proxmox does not show the cluster's certificate authority.");
  return `proxmox:${fingerprint.replaceAll(":", "").slice(0, 16).toLowerCase()}`;
}

async function settingsFor(spec: GuestSpec): Promise<Mapping> {
  const { use_dns, ip_address, protocol, token, create } = spec.settings;
  if (create?.cipassword) registerSecret(`${create.cipassword}`);
  const settings = token ? {} : withoutApiPassword(spec);
  if (!use_dns || ip_address) return settings;
  const record = await lookup(spec.name, protocol === "ipv6" ? 6 : 4).catch((error) => {
    if (codeOf(error) !== "ENOTFOUND") throw error;
  });
  return { ...settings, ip_address: record?.address };
}

/** The disks of its own beside the one that it boots from. */
function dataDisks(config: Mapping): string[] {
  const isOwn = (key: string): boolean => isDisk(key) && !/media=cdrom|:cloudinit|^\//.test(`${config[key]}`);
  const order = partsOf(config.boot).get("order")?.split(";") ?? [];
  const boot = ["rootfs", ...order, `${config.bootdisk}`, ...Object.keys(config).sort()].find(
    (key) => key in config && isOwn(key),
  );
  return Object.keys(config).filter((key) => isOwn(key) && key !== boot);
}

async function remove(cluster: Cluster, guest: Guest, { request, output }: Removal<Guest>): Promise<void> {
  const { rollback, keepData, signal } = request;
  const { name } = read(guest);
  await changeGuest(cluster, guest, signal, async (now) => {
    const disks = keepData ? dataDisks(now.config) : [];
    if (now.config.template)
      throw new CloudError("not-destroyed", `${name} is a template, which saltern never deletes.`);
    if (disks.length > 0) {
      const message = `Proxmox would delete the disks ${disks.join(", ")} together with ${name}.`;
      throw new CloudError("not-destroyed", message, { fix: "Reassign them to another guest, or destroy it with -d." });
    }
    if (now.config.protection && !rollback) {
      const fix = `Run -a reconfigure ${name} protection=0 first.`;
      throw new CloudError("termination-protected", `${name} is protected from deletion.`, { fix });
    }
    if (now.config.protection) await configure(cluster, now, { protection: "0" }, signal);
    await power(cluster, now, "stop", signal);
    // Without purge, backup and replication jobs would pass to the next guest of this VMID.
    await cluster.perform("DELETE", pathOf(now), { purge: "1" }, { signal });
  });
  output.Destroyed = `${name} was destroyed.`;
}

function observe({ config }: Guest, { written }: GuestSpec): Mapping {
  const real = { cores: config.cores, sockets: config.sockets, memory: config.memory, swap: config.swap };
  const sizes = Object.entries(real).filter(([key, value]) => key in written && value !== undefined);
  const shown = Object.fromEntries(sizes.map(([key, value]) => [key, `${value}`]));
  if (!("tags" in written)) return shown;
  const has = tagsIn(config.tags).map((tag) => tag.toLowerCase());
  const present = tagsIn(written.tags).filter((tag) => has.includes(tag.toLowerCase()));
  return { ...shown, tags: present.length === tagsIn(written.tags).length ? written.tags : present.join(";") };
}

export async function proxmoxDriver(
  provider: ProviderSpec<ProxmoxSettings>,
  context: DriverContext,
): Promise<Driver<ProxmoxSettings>> {
  const cluster = new Cluster(provider, context.report, await tlsOf(provider));
  const claims = new Map<string, string>();
  // Side by side, two launches would be offered one VMID, and two clones would time out on the storage's lock.
  const inTurn = pLimit(1);
  const edit = async (guest: Guest, signal: AbortSignal, values: (now: Guest) => Form): Promise<void> => {
    await changeGuest(cluster, guest, signal, (now) => configure(cluster, now, values(now), signal));
  };
  return cloudDriver<ProxmoxSettings, Guest>(provider, {
    title: "Proxmox",
    noun: "guest",
    reusesIds: true,
    account: (signal) => clusterId(cluster, signal),
    settingsFor,
    wantsLoginKey,
    read,
    checkOffline,
    check: (spec, signal) => check(cluster, claims, spec, signal),
    get: (id, _location, signal) => guestById(cluster, id, signal),
    list: async (_locations, signal) =>
      (await allGuests(cluster, signal)).filter((guest) => !(guest.config.template ?? guest.template)),
    async withToken(token, _location, signal) {
      // A guest has no notes until the task that makes it has got some way.
      for (const { node } of await cluster.onlineNodes(signal)) {
        await cluster.settle(node, ({ type }) => /^(qm|vz)(create|clone)$/.test(type), signal);
      }
      return (await allGuests(cluster, signal)).filter((guest) => labelsOf(guest).token === token);
    },

    launch: (request) => inTurn(() => launch(cluster, request)),
    setUp: (id, request) => setUp(cluster, id, request),
    goal: (spec) => (needsLogin(spec) ? "address" : "running"),
    setLabels: (guest, labels, signal) =>
      edit(guest, signal, (now) => ({ description: notesWith(now.config.description, labels, isUnconfigured(now)) })),

    address({ details }, { settings: { ip_address, agent_get_ip, protocol, ignore_cidr } }) {
      if (ip_address && !agent_get_ip) return ip_address.split("/")[0];
      return chooseAddress(details.ip_addresses as string[], { protocol, ignore: ignore_cidr });
    },
    noAddressFix:
      "A VM needs a running guest agent, which the user may query; -a show_instance shows its last error. Or set ip_address.",
    login: ({ details }) => ({ usernames: [`${(details.config as Mapping).ciuser ?? "root"}`] }),

    remove: (guest, removal) => remove(cluster, guest, removal),
    removeConfirms: true,

    settingKinds: { fixed: FIXED, tags: ["tags"] },
    observe,
    retag: (guest, { written }, before, signal) =>
      edit(guest, signal, ({ config }) => {
        const old = tagsIn(before.tags).map((tag) => tag.toLowerCase());
        const tags = new Set([
          ...tagsIn(config.tags).filter((tag) => !old.includes(tag.toLowerCase())),
          ...tagsIn(written.tags),
        ]);
        return tags.size > 0 ? { tags: [...tags].join(";") } : ({ delete: "tags" } as Form);
      }),
    blocksSuccessor(spec) {
      const { ip_address } = spec.settings;
      const config = { ...configOf(spec, "lxc"), ...configOf(spec, "qemu") };
      if (fixedVmid(spec)) return "its VMID is fixed";
      // So that the refusal to delete that disk comes before a successor is made.
      if (dataDisks(isClone(spec) ? { rootfs: "source", ...config } : config).length > 0) return "it has a second disk";
      return ip_address || fixedAddresses(config).length > 0 ? "its address is fixed" : undefined;
    },
    catalog: (kind, signal) => catalog(cluster, kind, signal),
    actions: (machines) => guestActions(cluster, machines),
    functions: clusterFunctions(cluster),
  });
}
