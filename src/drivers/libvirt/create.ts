import { randomInt } from "node:crypto";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:net";
import { CloudError, type CreateRequest, codeOf, type LaunchRequest, note, uuidOf, withIntent } from "../kit/index.js";
import { definitionOf, volumesFor } from "./definition.js";
import { type Build, buildXml, type Domain, isOff, type OwnVolume } from "./domains.js";
import type { Hypervisor } from "./driver.js";
import { type PlannedDisk, Planner } from "./plan.js";
import { seedImage } from "./seed.js";
import { keyFileOf, type LibvirtSettings, networkOf } from "./settings.js";
import { listPools } from "./storage.js";
import { INPUT, type Virsh } from "./virsh.js";
import { escaped, tag } from "./xml.js";

type Request = CreateRequest<LibvirtSettings>;

const portsHandedOut = new Set<number | undefined>();

/** The domain keeps its port for life, so it is below the range from which the kernel picks. */
async function freePort(domains: Domain[]): Promise<number> {
  for (;;) {
    const port = randomInt(20_000, 30_000);
    if (portsHandedOut.has(port) || domains.some(({ build }) => build?.sshPort === port)) continue;
    portsHandedOut.add(port);
    const server = createServer().listen(port, "127.0.0.1");
    try {
      await once(server, "listening");
      return port;
    } catch (error) {
      if (codeOf(error) !== "EADDRINUSE") throw error;
    } finally {
      server.close();
    }
  }
}

/** Defines the domain before any of its disks exists. Its UUID is the token, so no second one can come of a retry. */
export async function define(hypervisor: Hypervisor, request: LaunchRequest<LibvirtSettings>): Promise<string> {
  const { virsh, domains } = hypervisor;
  const { spec, labels, intent, announce, signal } = request;
  const { base_domain, image, image_file, ip_source, validate_xml } = spec.settings;
  const id = uuidOf(labels.token);
  const plan = await new Planner(hypervisor, spec, signal).plan();
  const build: Build = {
    id,
    ready: false,
    ipSource: ip_source,
    origin: base_domain ?? image_file ?? image ?? "",
    sshPort: networkOf(spec) === "user" ? await freePort(await domains.list(signal)) : undefined,
    volumes: volumesFor(spec, id, plan),
  };
  const input = definitionOf(spec, plan, { ...labels, id }, build);
  announce("requesting", "requesting instance", {
    kwargs: { name: spec.name, base_domain, image: image_file ?? image },
  });
  const words = ["define", `--file=${INPUT}`, ...(validate_xml ? ["--validate"] : [])];
  await withIntent(intent, signal, () => virsh.run(words, { input, signal }));
  return id;
}

function volumeXml(name: string, format: string, bytes: number, backing?: string): string {
  const formatTag = tag("format", { type: format });
  const sizes = `<capacity>${bytes}</capacity><allocation>0</allocation>`;
  const target = tag("target", {}, formatTag, format === "qcow2" ? "<compat>1.1</compat>" : "");
  const base = backing ? tag("backingStore", {}, tag("path", {}, escaped(backing)), formatTag) : "";
  return tag("volume", {}, tag("name", {}, name), sizes, target, base);
}

async function makeDisk(
  virsh: Virsh,
  { pool, name }: OwnVolume,
  { source, original, bytes }: PlannedDisk,
  { spec: { settings }, signal }: Request,
): Promise<void> {
  const from = [`--pool=${pool}`, `--file=${INPUT}`];
  const at = [`--pool=${pool}`, `--vol=${name}`];
  if (source && original.format === "qcow2" && settings.clone_strategy === "quick") {
    await virsh.run(["vol-create", ...from], { input: volumeXml(name, "qcow2", bytes, source.path), signal });
    return;
  }
  const input = volumeXml(name, original.format, original.bytes);
  if (source) {
    const words = ["vol-create-from", ...from, `--inputpool=${source.pool}`, `--vol=${source.name}`];
    await virsh.run(words, { input, signal, slow: true });
  } else {
    await virsh.run(["vol-create", ...from], { input, signal });
    await virsh.run(["vol-upload", ...at, `--file=${settings.image_file}`], { signal, slow: true });
  }
  if (bytes > original.bytes) await virsh.run(["vol-resize", ...at, `--capacity=${bytes}`], { signal });
}

async function makeSeed(virsh: Virsh, { pool, name }: OwnVolume, id: string, request: Request): Promise<void> {
  const { spec, loginKey, userdata, signal } = request;
  const keyFile = keyFileOf(spec);
  const publicKey = keyFile ? (await readFile(`${keyFile}.pub`, "utf8")).trim() : loginKey;
  const seed = seedImage({ id, name: spec.name, publicKey, userdata });
  await virsh.run(["vol-create", `--pool=${pool}`, `--file=${INPUT}`], {
    input: volumeXml(name, "raw", seed.length),
    signal,
  });
  await virsh.run(["vol-upload", `--pool=${pool}`, `--vol=${name}`, `--file=${INPUT}`], { input: seed, signal });
}

async function makeVolumes(hypervisor: Hypervisor, build: Build, request: Request): Promise<void> {
  const { virsh } = hypervisor;
  const { spec, journal, signal } = request;
  const plan = await new Planner(hypervisor, spec, signal).plan();
  const paths = (volumes: OwnVolume[]): string => volumes.map(({ path, from }) => [path, from]).join();
  if (paths(volumesFor(spec, build.id, plan)) !== paths(build.volumes)) {
    const message = `${spec.name} was begun with other disks than its settings now give.`;
    throw new CloudError("machine-failed", message, { fix: "Destroy it first." });
  }
  for (const [index, volume] of build.volumes.entries()) {
    const { pool, name, path, role } = volume;
    await note(journal, { kind: "volume", id: path, data: { pool, name, role } });
    let mayExist = request.resumed;
    await virsh.retrying(signal, async () => {
      // What an earlier attempt left may be half written, and no guest has used it.
      const pools = mayExist ? await listPools(virsh, signal) : [];
      if (pools.some(({ volumes }) => volumes.some((one) => one.path === path))) {
        await virsh.run(["vol-delete", `--pool=${pool}`, `--vol=${name}`], { signal });
      }
      mayExist = true;
      const disk = plan.disks[index];
      await (disk ? makeDisk(virsh, volume, disk, request) : makeSeed(virsh, volume, build.id, request));
    });
  }
}

export async function buildAndStart(hypervisor: Hypervisor, id: string, request: Request): Promise<void> {
  const { domains } = hypervisor;
  const { signal } = request;
  const domain = await domains.get(id, signal);
  if (!domain) throw new CloudError("machine-gone", `The domain ${id} was removed before it ran.`);
  if (domain.build?.ready === false) {
    if (isOff(domain)) await makeVolumes(hypervisor, domain.build, request);
    await domains.setMetadata(domain, "build", buildXml({ ...domain.build, ready: true }), signal);
  }
  await domains.change(id, signal, (now) => (isOff(now) ? ["start"] : undefined));
}
