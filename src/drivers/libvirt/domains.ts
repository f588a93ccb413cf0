import { inRanges, labelPairs, labelsFrom, type ShownMachine, type StoredLabels } from "../kit/index.js";
import type { LibvirtSettings } from "./settings.js";
import { lines, type Virsh } from "./virsh.js";
import { all, childrenOf, type Element, parse, tag, textAt } from "./xml.js";

export const NAMESPACES = { labels: "urn:saltern:labels", build: "urn:saltern:build" };

/** A volume that saltern makes for one domain. A `seed` holds cloud-init's files. */
export interface OwnVolume {
  role: "boot" | "data" | "seed";
  pool: string;
  name: string;
  path: string;
  /** The path of the volume that it is a copy or an overlay of. */
  from?: string;
}

/** How saltern makes a domain. It is in the definition from the start, so that any later run can finish or undo it. */
export interface Build {
  /** The domain's UUID. A copy of the domain has another, and owns none of these volumes. */
  id: string;
  /** Every volume is complete. */
  ready: boolean;
  ipSource: string;
  /** The `image`, `image_file` or `base_domain`. */
  origin: string;
  /** The port of 127.0.0.1 that leads to the guest's SSH port. */
  sshPort?: number;
  volumes: OwnVolume[];
}

export interface Domain {
  id: string;
  name: string;
  /** As `virsh domstate` says it. */
  state: string;
  xml: Element;
  labels: StoredLabels;
  build?: Build;
  addresses: string[];
}

export const isOff = ({ state }: Domain): boolean => state === "shut off";
export const isRunning = ({ state }: Domain): boolean => state === "running" || state === "idle";

export const labelsXml = (labels: StoredLabels, xmlns?: string): string =>
  tag("labels", { xmlns, ...Object.fromEntries(labelPairs(labels)) });

export function buildXml({ volumes, ready, ...facts }: Build, xmlns?: string): string {
  return tag("build", { xmlns, ...facts, ready: `${ready}` }, ...volumes.map((volume) => tag("volume", { ...volume })));
}

const attributesOf = (element: Element) =>
  Object.fromEntries(
    [...element.attributes].filter(({ name }) => !name.startsWith("xmlns")).map(({ name, value }) => [name, value]),
  );

function toDomain(text: string, state: string): Domain {
  const xml = parse(text);
  const id = textAt(xml, "uuid") ?? "";
  const entries = all(xml, "metadata").flatMap(childrenOf);
  const [labels, built] = Object.values(NAMESPACES).map((uri) => entries.find((one) => one.namespaceURI === uri));
  const domain = { id, name: textAt(xml, "name") ?? "", state, xml, addresses: [] };
  const stored = labelsFrom((key) => textAt(labels, `@${key}`));
  if (!built || textAt(built, "@id") !== id) return { ...domain, labels: stored };
  const { ready, sshPort, ipSource = "", origin = "" } = attributesOf(built);
  const volumes = all(built, "volume").map(attributesOf) as unknown as OwnVolume[];
  const build = { id, ready: ready === "true", ipSource, origin, sshPort: Number(sshPort) || undefined, volumes };
  return { ...domain, labels: stored, build };
}

/** From `virsh domifaddr --full`. Addresses of the domain's own interfaces come before those of, say, its containers. */
function addressesIn(table: string, { xml }: Domain): string[] {
  const macs = all(xml, "devices/interface").map((one) => textAt(one, "mac@address"));
  const rows = [...table.matchAll(/(\S+)\s+ipv4\s+([\d.]+)\//g)].map(([, mac, address = ""]) => ({ mac, address }));
  rows.sort((a, b) => Number(macs.includes(b.mac)) - Number(macs.includes(a.mac)));
  return rows.map(({ address }) => address).filter((address) => !inRanges(address, ["127.0.0.0/8", "169.254.0.0/16"]));
}

const LIST = ["list", "--all", "--uuid"];

/** One hypervisor's domains. */
export class Domains {
  readonly #virsh: Virsh;
  readonly #ipSource: string;

  constructor(virsh: Virsh, { ip_source }: LibvirtSettings) {
    this.#virsh = virsh;
    this.#ipSource = ip_source;
  }

  async list(signal: AbortSignal): Promise<Domain[]> {
    const [ids] = await this.#virsh.read([LIST], signal);
    return this.some(lines(ids), signal);
  }

  async get(id: string, signal: AbortSignal): Promise<Domain | undefined> {
    return (await this.some([id], signal))[0];
  }

  /** Those of these UUIDs that exist. A look-up that fails counts as "gone" only if the listing after it agrees. */
  async some(ids: string[], signal: AbortSignal): Promise<Domain[]> {
    if (ids.length === 0) return [];
    const addresses = (id: string, source: string) => ["domifaddr", `--domain=${id}`, "--full", `--source=${source}`];
    const about = (id: string) => [
      ["dumpxml", `--domain=${id}`],
      ["domstate", `--domain=${id}`],
      addresses(id, "lease"),
    ];
    const outputs = await this.#virsh.read([...ids.flatMap(about), LIST], signal, (command) => command !== LIST);
    const listed = lines(outputs.at(-1));
    const domains: Domain[] = [];
    for (const [index, id] of ids.entries()) {
      if (!listed.includes(id)) continue;
      let [xml, state, leases] = outputs.slice(index * 3);
      if (!xml || !state) [xml = "", state = ""] = await this.#virsh.read(about(id).slice(0, 2), signal);
      const domain = toDomain(xml, state);
      domains.push({ ...domain, addresses: isRunning(domain) ? addressesIn(leases ?? "", domain) : [] });
    }
    const withAgent = domains.filter(
      (one) => isRunning(one) && (one.build?.ipSource ?? this.#ipSource) === "qemu-agent",
    );
    // An agent that is not up yet is no failure.
    const told = await this.#virsh.read(
      withAgent.map(({ id }) => addresses(id, "agent")),
      signal,
      () => true,
    );
    for (const [index, domain] of withAgent.entries()) domain.addresses = addressesIn(told[index] ?? "", domain);
    return domains;
  }

  async setMetadata(domain: Domain, key: keyof typeof NAMESPACES, xml: string, signal: AbortSignal): Promise<void> {
    const target = [`--domain=${domain.id}`, "--config", ...(isOff(domain) ? [] : ["--live"])];
    const words = ["metadata", ...target, `--uri=${NAMESPACES[key]}`, "--key=saltern", `--set=${xml}`];
    await this.#virsh.retrying(signal, () => this.#virsh.run(words, { signal }));
  }

  /** Runs the command that `choose` gives for the domain as it is now, if it gives one. Safe after a lost reply. */
  change(id: string, signal: AbortSignal, choose: (domain: Domain) => string[] | undefined): Promise<void> {
    return this.#virsh.retrying(signal, async () => {
      const domain = await this.get(id, signal);
      const words = domain && choose(domain);
      if (words) await this.#virsh.run([...words, `--domain=${id}`], { signal });
    });
  }
}

/** The file or device of each of its disks, or `POOL/VOLUME`, or the name of a network disk. */
export function sourceOf(disk: Element): string | undefined {
  const at = (attribute: string): string | undefined => textAt(disk, `source@${attribute}`);
  return at("file") ?? at("dev") ?? at("name") ?? (at("volume") && `${at("pool")}/${at("volume")}`);
}

export function sizeOf({ xml }: Domain): { memory: number; num_cpus: number } {
  const num_cpus = Number(textAt(xml, "vcpu@current") ?? textAt(xml, "vcpu"));
  return { memory: Number(textAt(xml, "memory")) / 1024, num_cpus };
}

const SALT_CLOUD_STATES: Record<string, string> = {
  idle: "running",
  "shut off": "shutdown",
  "in shutdown": "shutdown",
};

export function toMachine(domain: Domain): ShownMachine {
  const { id, name, state, xml, labels, build } = domain;
  const { memory, num_cpus } = sizeOf(domain);
  const publicIps = build?.sshPort && isRunning(domain) ? ["127.0.0.1"] : domain.addresses;
  const summary = {
    id,
    image: build?.origin ?? "",
    size: `${num_cpus} CPU, ${memory} MiB`,
    state: SALT_CLOUD_STATES[state] ?? state,
    private_ips: [],
    public_ips: publicIps,
  };
  const disks = all(xml, "devices/disk").flatMap((disk) => sourceOf(disk) ?? []);
  const details = { ...summary, name, memory, num_cpus, disks, ...(build?.sshPort && { ssh_port: build.sshPort }) };
  const phase = isRunning(domain) ? "running" : build?.ready === false ? "starting" : "stopped";
  return { id, name, phase, publicIps, privateIps: [], labels, summary, details };
}
