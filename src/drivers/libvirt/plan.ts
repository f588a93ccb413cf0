import { AskOnce, ConfigError, messageOf, nearest } from "../kit/index.js";
import { type Domain, type Domains, isOff, sourceOf } from "./domains.js";
import { type DomainSpec, GIB, networkOf, usesCloudInit } from "./settings.js";
import { type DiskImage, describeFile, describeVolumes, listPools, type Pool, type Volume } from "./storage.js";
import type { Virsh } from "./virsh.js";
import { all, type Element, first, parse, textAt } from "./xml.js";

const LEAST_IMAGE_DISK = 10 * GIB;
const FILE_POOLS = ["dir", "fs", "netfs"];

export interface PlannedDisk {
  /** Absent for `image_file`. */
  source?: Volume;
  original: DiskImage;
  bytes: number;
  pool: Pool;
}

/** What the settings name, as found on the hypervisor. */
export interface Plan {
  /** The base domain's definition, or else what the hypervisor offers. */
  start: { base: string } | { virtType: string; arch: string; machine?: string };
  disks: PlannedDisk[];
  seedPool?: Pool;
}

/** The disks that a copy needs its own of. */
export const writableDisks = (domain: Element): Element[] =>
  all(domain, "devices/disk").filter((disk) => sourceOf(disk) && !first(disk, "readonly") && !first(disk, "shareable"));

export function fault(
  spec: DomainSpec,
  setting: string,
  message: string,
  fix: string,
  code = "bad-setting",
): ConfigError {
  return new ConfigError({ code, at: spec.positionOf(setting), message, fix });
}

function unknown(
  spec: DomainSpec,
  setting: string,
  what: string,
  name: string,
  known: string[],
  fix: string,
): ConfigError {
  const near = nearest(name, known);
  const message = `${spec.settings.url} has no ${what} "${name}".`;
  return fault(spec, setting, message, near ? `Did you mean "${near}"?` : fix, `unknown-${what.replace(" ", "-")}`);
}

/** Looks up what a machine is to be made from. Each method throws a `ConfigError` for a fault of the settings. */
export class Planner {
  readonly #virsh: Virsh;
  readonly #domains: Domains;
  readonly #asked = new AskOnce();

  constructor(virsh: Virsh, domains: Domains) {
    this.#virsh = virsh;
    this.#domains = domains;
  }

  /** So that a long-lived process sees a pool or an image that has been added since. */
  forget(): void {
    this.#asked.forget();
  }

  async plan(spec: DomainSpec, signal: AbortSignal): Promise<Plan> {
    const { base_domain, disk_size } = spec.settings;
    const base = base_domain === undefined ? undefined : await this.#base(spec, base_domain, signal);
    const disks = base ? await this.#baseDisks(spec, parse(base), signal) : [await this.#imageDisk(spec, signal)];
    const [boot] = disks;
    if (boot && disk_size) {
      const least = Math.ceil(boot.original.bytes / GIB);
      if (disk_size < least) throw fault(spec, "disk_size", "A disk cannot be shrunk.", `Make it ${least} or more.`);
      boot.bytes = disk_size * GIB;
    }
    const seedPool = usesCloudInit(spec) ? await this.#pool(spec, boot?.pool.name, true, signal) : undefined;
    return { start: base ? { base } : await this.#platform(spec, signal), disks, seedPool };
  }

  async checkNetwork(spec: DomainSpec, signal: AbortSignal): Promise<void> {
    const name = networkOf(spec);
    if (name === undefined || name === "user") return;
    const listings = await this.#read(
      [
        ["net-list", "--name"],
        ["net-list", "--name", "--inactive"],
      ],
      signal,
    );
    const [active = [], inactive = []] = listings.map((text) => text.split(/\s*\n\s*/).filter(Boolean));
    if (inactive.includes(name)) {
      throw fault(spec, "network", `The network "${name}" is not active.`, `Run: virsh net-start ${name}`);
    }
    if (!active.includes(name)) throw unknown(spec, "network", "network", name, active, "See: virsh net-list --all");
  }

  #read(commands: string[][], signal: AbortSignal): Promise<string[]> {
    return this.#asked.answer(commands, signal, () => this.#virsh.read(commands, signal));
  }

  #pools(signal: AbortSignal): Promise<Pool[]> {
    return this.#asked.answer(["pools"], signal, () => listPools(this.#virsh, signal));
  }

  /** libvirt does not notice a file that was put into a pool's folder, so a miss has the pools read again. */
  async #volumes(wanted: (volume: Volume) => boolean, signal: AbortSignal): Promise<Volume[]> {
    const pools = await this.#pools(signal);
    const known = pools.flatMap(({ volumes }) => volumes);
    if (known.some(wanted)) return known;
    return this.#asked.answer(["refreshed"], signal, async () => {
      const refresh = pools.filter(({ active }) => active).map(({ name }) => ["pool-refresh", `--pool=${name}`]);
      await this.#virsh.read(refresh, signal);
      return (await listPools(this.#virsh, signal)).flatMap(({ volumes }) => volumes);
    });
  }

  async #pool(spec: DomainSpec, fallback: string | undefined, needsFiles: boolean, signal: AbortSignal): Promise<Pool> {
    const name = spec.settings.pool ?? fallback ?? "default";
    const pools = await this.#pools(signal);
    const pool = pools.find((one) => one.name === name);
    const make = `To make it: virsh pool-define-as ${name} dir --target FOLDER, then virsh pool-start ${name} --build`;
    if (!pool)
      throw unknown(
        spec,
        "pool",
        "storage pool",
        name,
        pools.map((one) => one.name),
        make,
      );
    if (!pool.active)
      throw fault(spec, "pool", `The storage pool "${name}" is not active.`, `Run: virsh pool-start ${name}`);
    if (FILE_POOLS.includes(pool.type) || (pool.type === "logical" && !needsFiles)) return pool;
    const message = `The storage pool "${name}" is of type ${pool.type}, which cannot hold this disk.`;
    throw fault(spec, "pool", message, "Set pool to one of type dir, fs or netfs.");
  }

  async #copyOf(spec: DomainSpec, setting: string, source: Volume, signal: AbortSignal): Promise<PlannedDisk> {
    const describe = async () => (await describeVolumes(this.#virsh, [source], signal))[0] as DiskImage;
    const original = await this.#asked.answer(["volume", source.path], signal, describe);
    if (original.format !== "qcow2" && original.format !== "raw") {
      throw fault(spec, setting, `${source.path} is in ${original.format} format.`, "Use a qcow2 or raw disk.");
    }
    const pool = await this.#pool(spec, source.pool, original.format === "qcow2", signal);
    return { source, original, bytes: original.bytes, pool };
  }

  async #imageDisk(spec: DomainSpec, signal: AbortSignal): Promise<PlannedDisk> {
    const { image = "", image_file, pool } = spec.settings;
    const roomy = (disk: PlannedDisk): PlannedDisk => ({ ...disk, bytes: Math.max(disk.bytes, LEAST_IMAGE_DISK) });
    if (image_file) {
      const original = await describeFile(image_file).catch((error) => `cannot be read: ${messageOf(error)}`);
      const fix = "Name a whole cloud image, not compressed.";
      if (typeof original === "string") throw fault(spec, "image_file", `${image_file} ${original}.`, fix);
      return roomy({ original, bytes: original.bytes, pool: await this.#pool(spec, undefined, true, signal) });
    }
    const isImage = ({ name, path }: Volume): boolean => name === image || path === image;
    const volumes = await this.#volumes(isImage, signal);
    const found = volumes.filter(isImage);
    const source = found.length === 1 ? found[0] : found.find((volume) => volume.pool === pool);
    if (source) return roomy(await this.#copyOf(spec, "image", source, signal));
    if (found.length > 1) {
      const fix = `Name it by its path: ${found.map(({ path }) => path).join(" or ")}.`;
      throw fault(spec, "image", `Several pools have a volume "${image}".`, fix, "ambiguous-name");
    }
    const known = volumes.map(({ name, path }) => (image.includes("/") ? path : name));
    throw unknown(
      spec,
      "image",
      "image",
      image,
      known,
      "See --list-images. For a file on this machine, use image_file.",
    );
  }

  async #base(spec: DomainSpec, name: string, signal: AbortSignal): Promise<string> {
    const domains = await this.#asked.answer<Domain[]>(["domains"], signal, () => this.#domains.list(signal));
    const base = domains.find((domain) => domain.name === name);
    if (!base)
      throw unknown(
        spec,
        "base_domain",
        "domain",
        name,
        domains.map((one) => one.name),
        "See: virsh list --all",
      );
    if (!isOff(base)) {
      const message = `${name} is ${base.state}, so a copy of its disks would be corrupt.`;
      throw fault(spec, "base_domain", message, `Run: virsh shutdown ${name}`);
    }
    // Without --security-info, a copy's console would lose its password.
    const [xml = ""] = await this.#read([["dumpxml", `--domain=${base.id}`, "--inactive", "--security-info"]], signal);
    return xml;
  }

  #baseDisks(spec: DomainSpec, base: Element, signal: AbortSignal): Promise<PlannedDisk[]> {
    const copy = async (disk: Element): Promise<PlannedDisk> => {
      const wanted = sourceOf(disk);
      const isSource = ({ pool, name, path }: Volume): boolean => path === wanted || `${pool}/${name}` === wanted;
      const source = (await this.#volumes(isSource, signal)).find(isSource);
      if (source) return this.#copyOf(spec, "base_domain", source, signal);
      const message = `The disk ${wanted} of ${spec.settings.base_domain} is in no active storage pool, so it cannot be copied.`;
      throw fault(spec, "base_domain", message, "Put it in one, or mark it readonly or shareable.");
    };
    return Promise.all(writableDisks(base).map(copy));
  }

  async #platform(spec: DomainSpec, signal: AbortSignal): Promise<Plan["start"]> {
    const [text = ""] = await this.#read([["capabilities"]], signal);
    const capabilities = parse(text);
    const arch = textAt(capabilities, "host/cpu/arch") ?? "";
    const guests = all(capabilities, "guest").filter((guest) => textAt(guest, "os_type") === "hvm");
    const native = guests.map((guest) => first(guest, "arch")).find((one) => textAt(one, "@name") === arch);
    const offered = all(native, "domain").map((one) => textAt(one, "@type"));
    const virtType = spec.settings.virt_type ?? (offered.includes("kvm") ? "kvm" : offered[0]);
    if (!virtType || !offered.includes(virtType)) {
      const fix = offered.length > 0 ? `It offers ${offered.join(" and ")}.` : "Install QEMU there.";
      throw fault(spec, "virt_type", `${spec.settings.url} cannot run a ${virtType ?? arch} guest.`, fix);
    }
    const machines = all(native, "machine").map(({ textContent }) => textContent);
    return { virtType, arch, machine: ["q35", "virt"].find((name) => machines.includes(name)) };
  }
}
