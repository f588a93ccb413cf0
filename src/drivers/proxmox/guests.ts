import { isIP } from "node:net";
import {
  allow,
  CloudError,
  labelPairs,
  labelsFrom,
  type Mapping,
  orAbsent,
  patienceOf,
  retrying,
  type ShownMachine,
  type StoredLabels,
  sortAddresses,
} from "../kit/index.js";
import type { Cluster, Form } from "./api.js";
import { partsOf } from "./parameters.js";
import type { Technology } from "./settings.js";

/** A row of `/cluster/resources`. Its name and status are up to ten seconds old, and a new guest has neither. */
export interface Listed {
  vmid: number;
  node: string;
  type: Technology;
  name?: string;
  status?: string;
  template?: number;
  disk?: number;
}

export interface Guest extends Listed {
  config: Mapping;
  /** What the running guest says of its own adapters. */
  reported: string[];
  /** Why it said nothing. */
  agent_error?: string;
}

interface Interface {
  "hardware-address"?: string;
  hwaddr?: string;
  "ip-addresses"?: { "ip-address": string }[];
  inet?: string;
  inet6?: string;
}

// A clone can be given notes but no tags, so the labels are a comment in the notes, which Proxmox does not display.
const MARK = /\s*<!-- saltern (\S*) -->\s*/;
const marksIn = (config: Mapping) => new URLSearchParams(MARK.exec(`${config.description ?? ""}`)?.[1]);

const userNotes = (description: unknown): string => `${description ?? ""}`.replace(MARK, "\n").trim();
export const labelsOf = ({ config }: Guest): StoredLabels => labelsFrom((key) => marksIn(config).get(key));
/** A clone that does not have the profile's settings yet. */
export const isUnconfigured = ({ config }: Guest): boolean => marksIn(config).has("unconfigured");

export function notesWith(description: unknown, labels: StoredLabels, unconfigured = false): string {
  const marks = new URLSearchParams(labelPairs(labels));
  if (unconfigured) marks.set("unconfigured", "1");
  return `${userNotes(description)}\n\n<!-- saltern ${marks} -->`.trim();
}

export const pathOf = ({ node, type, vmid }: Listed): string => `/nodes/${node}/${type}/${vmid}`;
export const hasAgent = ({ agent }: Mapping): boolean => /(^|,|enabled=)(1|true|yes|on)(,|$)/i.test(`${agent}`);

function adaptersOf(config: Mapping, pattern: RegExp): string[] {
  const keys = Object.keys(config).filter((key) => pattern.test(key));
  return keys.sort((a, b) => a.localeCompare(b, "en", { numeric: true })).map((key) => `${config[key]}`);
}

const plainAddresses = (written: (string | undefined)[]): string[] =>
  written.map((address) => address?.split("/")[0] ?? "").filter((address) => isIP(address));

export function fixedAddresses(config: Mapping): string[] {
  const adapters = adaptersOf(config, /^(net|ipconfig)\d+$/).map(partsOf);
  return plainAddresses(adapters.flatMap((parts) => [parts.get("ip"), parts.get("ip6")]));
}

export function read(guest: Guest): ShownMachine {
  const { reported, config, ...listed } = guest;
  const [id, status] = [`${guest.vmid}`, guest.status ?? "unknown"];
  const name = `${config.name ?? config.hostname ?? guest.name ?? id}`;
  const ip_addresses = [...new Set([...fixedAddresses(config), ...reported])];
  const { publicIps, privateIps } = sortAddresses(ip_addresses);
  const summary = {
    id,
    image: id,
    size: `${guest.disk ?? 0}`,
    state: status,
    private_ips: privateIps,
    public_ips: publicIps,
  };
  const { cipassword: _, ...shown } = config;
  const details = { ...listed, ...summary, name, ip_addresses, config: shown };
  const phase = status === "running" ? "running" : /^(create|clone)$/.test(`${config.lock}`) ? "starting" : "stopped";
  return { id, name, phase, publicIps, privateIps, labels: labelsOf(guest), summary, details };
}

/** Only the adapters that Proxmox gave it count, and not a bridge of Docker's inside the guest. */
async function withReported(cluster: Cluster, guest: Guest, signal: AbortSignal): Promise<Guest> {
  if (guest.status !== "running" || (guest.type === "qemu" && !hasAgent(guest.config))) return guest;
  const path = `${pathOf(guest)}/${guest.type === "qemu" ? "agent/network-get-interfaces" : "interfaces"}`;
  try {
    const reply = await cluster.get<Interface[] | { result: Interface[] } | null>(path, signal);
    const all = Array.isArray(reply) ? reply : (reply?.result ?? []);
    const own = adaptersOf(guest.config, /^net\d+$/).flatMap((adapter) =>
      all.filter((one) =>
        adapter.toLowerCase().includes((one["hardware-address"] ?? one.hwaddr ?? "none").toLowerCase()),
      ),
    );
    const written = own.flatMap((one) => one["ip-addresses"]?.map((ip) => ip["ip-address"]) ?? [one.inet, one.inet6]);
    const { publicIps, privateIps } = sortAddresses(plainAddresses(written));
    return { ...guest, reported: plainAddresses(written).filter((ip) => [...publicIps, ...privateIps].includes(ip)) };
  } catch (error) {
    // An agent that has not started is the usual case, and must not fail a listing.
    if (!(error instanceof CloudError && [403, 500, 501].includes(error.status ?? 0))) throw error;
    return { ...guest, agent_error: error.message };
  }
}

async function load(cluster: Cluster, listed: Listed, signal: AbortSignal): Promise<Guest | undefined> {
  const asked = ["config", "status/current"].map((part) => cluster.get<Form>(`${pathOf(listed)}/${part}`, signal));
  const [config, current] = (await Promise.all(asked).catch(orAbsent)) ?? [];
  return config && { ...listed, status: current?.status, config, reported: [] };
}

export const listed = (cluster: Cluster, signal: AbortSignal): Promise<Listed[]> =>
  cluster.get("/cluster/resources", signal, { type: "vm" });

/** A guest of a node that is down is listed with what the cluster remembers of it. */
export async function allGuests(cluster: Cluster, signal: AbortSignal): Promise<Guest[]> {
  const [rows, online] = await Promise.all([listed(cluster, signal), cluster.onlineNodes(signal)]);
  async function detailed(row: Listed): Promise<Guest | undefined> {
    if (!online.some(({ node }) => node === row.node)) return { ...row, status: "unknown", config: {}, reported: [] };
    const guest = await load(cluster, row, signal);
    return guest && labelsOf(guest).token ? withReported(cluster, guest, signal) : guest;
  }
  return (await Promise.all(rows.map(detailed))).flatMap((guest) => guest ?? []);
}

/** The cluster answers this for every VMID, whatever the user may see. */
export async function isFree(cluster: Cluster, vmid: string | number, signal: AbortSignal): Promise<boolean> {
  return (await cluster.get("/cluster/nextid", signal, { vmid }).catch(allow(/^vmid-taken$/))) !== undefined;
}

async function currentGuest(cluster: Cluster, id: string, signal: AbortSignal): Promise<Guest | undefined> {
  // Twice, since a guest may move to another node, or be made, between two questions.
  for (let tries = 0; tries < 2; tries++) {
    const row = (await listed(cluster, signal)).find(({ vmid }) => `${vmid}` === id);
    const guest = row && (await load(cluster, row, signal));
    if (guest || (await isFree(cluster, id, signal))) return guest;
  }
  const fix = `Give ${cluster.settings.user} VM.Audit on it.`;
  throw new CloudError("cloud-permission", `The cluster has a guest ${id}, but does not show it.`, { fix });
}

export async function guestById(cluster: Cluster, id: string, signal: AbortSignal): Promise<Guest | undefined> {
  const guest = await currentGuest(cluster, id, signal);
  return guest && withReported(cluster, guest, signal);
}

/**
 * Runs `change` on the guest as it is once its tasks have ended, and again after a failure that may pass. So `change`
 * must do only what is still to do. Resolves to false if the guest is gone, or if its VMID has passed to another.
 */
export function changeGuest(
  cluster: Cluster,
  guest: Guest,
  signal: AbortSignal,
  change: (now: Guest) => Promise<unknown>,
): Promise<boolean> {
  const identity = (one: Guest): string => labelsOf(one).token ?? read(one).name;
  async function attempt(): Promise<boolean> {
    await cluster.settle(guest.node, ({ id, type }) => id === `${guest.vmid}` && /^(qm|vz)(?!dump)/.test(type), signal);
    const now = await currentGuest(cluster, `${guest.vmid}`, signal);
    if (!now || (identity(now) !== identity(guest) && read(now).name !== identity(guest))) return false;
    await change(now);
    return true;
  }
  return retrying(attempt, { timeoutMs: patienceOf(cluster.settings).apiMs, signal });
}

/** The digest makes Proxmox refuse the change if the guest's configuration is no longer the one that was read. */
export function configure(cluster: Cluster, guest: Guest, values: Form, signal: AbortSignal): Promise<void> {
  const form = { ...values, digest: `${guest.config.digest}` };
  return cluster.perform(guest.type === "qemu" ? "POST" : "PUT", `${pathOf(guest)}/config`, form, { signal });
}

export async function power(
  cluster: Cluster,
  guest: Guest,
  verb: string,
  signal: AbortSignal,
  form: Form = {},
): Promise<void> {
  if (verb !== "reboot" && (verb === "start") === (guest.status === "running")) return;
  await cluster.perform("POST", `${pathOf(guest)}/status/${verb}`, form, { signal });
}
