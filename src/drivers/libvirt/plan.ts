import { adviceOn, type ConfigError, messageOf, settingError } from "../kit/index.js";
import { type Domain, isOff, sourceOf } from "./domains.js";
import type { Hypervisor } from "./driver.js";
import { type DomainSpec, GIB, isRemote, networkOf, usesCloudInit } from "./settings.js";
import { type DiskImage, describeFile, describeVolumes, listPools, type Pool, type Volume } from "./storage.js";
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

/** Looks up what one machine is to be made from. Each method throws a `ConfigError` for a fault of the settings. */
export class Planner {
  constructor(
    readonly hypervisor: Hypervisor,
    readonly spec: DomainSpec,
    readonly signal: AbortSignal,
  ) {}

  async plan(): Promise<Plan> {
    const { base_domain, disk_size } = this.spec.settings;
    const base = base_domain === undefined ? undefined : await this.#base(base_domain);
    const disks = base ? await this.#baseDisks(parse(base)) : [await this.#imageDisk()];
    const [boot] = disks;
    if (boot && disk_size) {
      const least = Math.ceil(boot.original.bytes / GIB);
      if (disk_size < least) throw this.#fault("disk_size", "A disk cannot be shrunk.", `Make it ${least} or more.`);
      boot.bytes = disk_size * GIB;
    }
    const seedPool = usesCloudInit(this.spec) ? await this.#pool(boot?.pool.name, true) : undefined;
    return { start: base ? { base } : await this.#platform(), disks, seedPool };
  }

  async checkNetwork(): Promise<void> {
    const name = networkOf(this.spec);
    if (name === undefined || name === "user") return;
    const { active, inactive } = await this.#once(["networks"], ({ virsh }) => virsh.names("net-list", this.signal));
    if (inactive.includes(name)) {
      throw this.#fault("network", `The network "${name}" is not active.`, `Run: virsh net-start ${name}`);
    }
    if (!active.includes(name)) throw this.#unknown("network", "network", name, active, "See: virsh net-list --all");
  }

  #fault(setting: string, message: string, fix: string, code?: string): ConfigError {
    return settingError(this.spec, setting, message, fix, code);
  }

  #unknown(setting: string, what: string, name: string, known: string[], fix: string): ConfigError {
    const message = `${this.spec.settings.url} has no ${what} "${name}".`;
    return this.#fault(setting, message, adviceOn(name, known, fix), `unknown-${what.replace(" ", "-")}`);
  }

  #once<T>(question: string[], ask: (hypervisor: Hypervisor) => Promise<T>): Promise<T> {
    return this.hypervisor.answers.answer(question, this.signal, () => ask(this.hypervisor));
  }

  async #read(command: string[]): Promise<string> {
    return (await this.#once(command, ({ virsh }) => virsh.read([command], this.signal)))[0] ?? "";
  }

  #pools(): Promise<Pool[]> {
    return this.#once(["pools"], ({ virsh }) => listPools(virsh, this.signal));
  }

  #domains(): Promise<Domain[]> {
    return this.#once(["domains"], ({ domains }) => domains.list(this.signal));
  }

  /** `names` are the ways in which a definition may refer to one disk. */
  async #refuseLive(setting: string, ...names: string[]): Promise<void> {
    const writes = ({ xml }: Domain): boolean =>
      all(xml, "devices/disk").some((disk) => !first(disk, "readonly") && names.includes(sourceOf(disk) ?? ""));
    const user = (await this.#domains()).find((domain) => !isOff(domain) && writes(domain));
    if (!user) return;
    const message = `${names[0]} is a disk of ${user.name}, which is ${user.state}, so a copy of it would be corrupt.`;
    throw this.#fault(setting, message, `Name a disk that is not in use, or run: virsh shutdown ${user.name}`);
  }

  /** libvirt does not notice a file that was put into a pool's folder, so a miss has the pools read again. */
  async #volumes(wanted: (volume: Volume) => boolean): Promise<Volume[]> {
    const pools = await this.#pools();
    const known = pools.flatMap(({ volumes }) => volumes);
    if (known.some(wanted)) return known;
    return this.#once(["refreshed"], async ({ virsh }) => {
      const refresh = pools.filter(({ active }) => active).map(({ name }) => ["pool-refresh", `--pool=${name}`]);
      await virsh.read(refresh, this.signal);
      return (await listPools(virsh, this.signal)).flatMap(({ volumes }) => volumes);
    });
  }

  async #pool(fallback: string | undefined, needsFiles: boolean): Promise<Pool> {
    const name = this.spec.settings.pool ?? fallback ?? "default";
    const pools = await this.#pools();
    const pool = pools.find((one) => one.name === name);
    const make = `To make it: virsh pool-define-as ${name} dir --target FOLDER, then virsh pool-start ${name} --build`;
    const names = pools.map((one) => one.name);
    if (!pool) throw this.#unknown("pool", "storage pool", name, names, make);
    if (!pool.active)
      throw this.#fault("pool", `The storage pool "${name}" is not active.`, `Run: virsh pool-start ${name}`);
    if (FILE_POOLS.includes(pool.type) || (pool.type === "logical" && !needsFiles)) return pool;
    const message = `The storage pool "${name}" is of type ${pool.type}, which cannot hold this disk.`;
    throw this.#fault("pool", message, "Set pool to one of type dir, fs or netfs.");
  }

  async #copyOf(setting: string, source: Volume): Promise<PlannedDisk> {
    await this.#refuseLive(setting, source.path, `${source.pool}/${source.name}`);
    const described = await this.#once(["volume", source.path], ({ virsh }) =>
      describeVolumes(virsh, [source], this.signal),
    );
    const original = described[0] as DiskImage;
    if (original.format !== "qcow2" && original.format !== "raw") {
      throw this.#fault(setting, `${source.path} is in ${original.format} format.`, "Use a qcow2 or raw disk.");
    }
    const pool = await this.#pool(source.pool, original.format === "qcow2");
    return { source, original, bytes: original.bytes, pool };
  }

  async #imageDisk(): Promise<PlannedDisk> {
    const { image = "", image_file, pool } = this.spec.settings;
    const roomy = (disk: PlannedDisk): PlannedDisk => ({ ...disk, bytes: Math.max(disk.bytes, LEAST_IMAGE_DISK) });
    if (image_file) {
      if (!isRemote(this.spec)) await this.#refuseLive("image_file", image_file);
      const original = await describeFile(image_file).catch((error) => `cannot be read: ${messageOf(error)}`);
      const fix = "Name a whole cloud image, not compressed.";
      if (typeof original === "string") throw this.#fault("image_file", `${image_file} ${original}.`, fix);
      return roomy({ original, bytes: original.bytes, pool: await this.#pool(undefined, true) });
    }
    const isImage = ({ name, path }: Volume): boolean => name === image || path === image;
    const volumes = await this.#volumes(isImage);
    const found = volumes.filter(isImage);
    const source = found.length === 1 ? found[0] : found.find((volume) => volume.pool === pool);
    if (source) return roomy(await this.#copyOf("image", source));
    if (found.length > 1) {
      const fix = `Name it by its path: ${found.map(({ path }) => path).join(" or ")}.`;
      throw this.#fault("image", `Several pools have a volume "${image}".`, fix, "ambiguous-name");
    }
    const known = volumes.map(({ name, path }) => (image.includes("/") ? path : name));
    throw this.#unknown(
      "image",
      "image",
      image,
      known,
      "See --list-images. For a file on this machine, use image_file.",
    );
  }

  async #base(name: string): Promise<string> {
    const domains = await this.#domains();
    const base = domains.find((domain) => domain.name === name);
    const names = domains.map((one) => one.name);
    if (!base) throw this.#unknown("base_domain", "domain", name, names, "See: virsh list --all");
    if (!isOff(base)) {
      const message = `${name} is ${base.state}, so a copy of its disks would be corrupt.`;
      throw this.#fault("base_domain", message, `Run: virsh shutdown ${name}`);
    }
    // Without --security-info, a copy's console would lose its password.
    return this.#read(["dumpxml", `--domain=${base.id}`, "--inactive", "--security-info"]);
  }

  #baseDisks(base: Element): Promise<PlannedDisk[]> {
    const copy = async (disk: Element): Promise<PlannedDisk> => {
      const wanted = sourceOf(disk);
      const isSource = ({ pool, name, path }: Volume): boolean => path === wanted || `${pool}/${name}` === wanted;
      const source = (await this.#volumes(isSource)).find(isSource);
      if (source) return this.#copyOf("base_domain", source);
      const message = `The disk ${wanted} of ${this.spec.settings.base_domain} is in no active storage pool, so it cannot be copied.`;
      throw this.#fault("base_domain", message, "Put it in one, or mark it readonly or shareable.");
    };
    return Promise.all(writableDisks(base).map(copy));
  }

  async #platform(): Promise<Plan["start"]> {
    const capabilities = parse(await this.#read(["capabilities"]));
    const arch = textAt(capabilities, "host/cpu/arch") ?? "";
    const guests = all(capabilities, "guest").filter((guest) => textAt(guest, "os_type") === "hvm");
    const native = guests.map((guest) => first(guest, "arch")).find((one) => textAt(one, "@name") === arch);
    const offered = all(native, "domain").map((one) => textAt(one, "@type"));
    const virtType = this.spec.settings.virt_type ?? (offered.includes("kvm") ? "kvm" : offered[0]);
    if (!virtType || !offered.includes(virtType)) {
      const fix = offered.length > 0 ? `It offers ${offered.join(" and ")}.` : "Install QEMU there.";
      throw this.#fault("virt_type", `${this.spec.settings.url} cannot run a ${virtType ?? arch} guest.`, fix);
    }
    const machines = all(native, "machine").map(({ textContent }) => textContent);
    return { virtType, arch, machine: ["q35", "virt"].find((name) => machines.includes(name)) };
  }
}
