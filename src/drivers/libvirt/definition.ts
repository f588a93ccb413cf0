import type { StoredLabels } from "../kit/index.js";
import { type Build, buildXml, labelsXml, NAMESPACES, type OwnVolume } from "./domains.js";
import { type Plan, writableDisks } from "./plan.js";
import { type DomainSpec, networkOf } from "./settings.js";
import type { Pool } from "./storage.js";
import { all, append, childrenOf, drop, type Element, escaped, first, parse, serialize, tag, textAt } from "./xml.js";

const AGENT = "org.qemu.guest_agent.0";
const QEMU = "http://libvirt.org/schemas/domain/qemu/1.0";

/** Names hold a part of the UUID, so that they are never those of an older machine's volumes. */
export function volumesFor({ name }: DomainSpec, id: string, { disks, seedPool }: Plan): OwnVolume[] {
  const volume = (role: OwnVolume["role"], pool: Pool, suffix: string, from?: string): OwnVolume => {
    const file = `${name.replace(/[^\w.-]|^[.-]/g, "_").slice(0, 80)}-${id.slice(0, 8)}-${suffix}`;
    return { role, pool: pool.name, name: file, path: `${pool.path}/${file}`, from };
  };
  const copies = disks.map(({ pool, original, source }, index) =>
    volume(index === 0 ? "boot" : "data", pool, `disk${index}.${original.format}`, source?.path),
  );
  return seedPool ? [...copies, volume("seed", seedPool, "seed.iso")] : copies;
}

function forImage(
  { settings }: DomainSpec,
  { virtType, arch, machine }: Exclude<Plan["start"], { base: string }>,
): Element {
  const isX86 = /86/.test(arch);
  const firmware = (settings.firmware ?? (isX86 ? "bios" : "efi")) === "efi" ? "efi" : undefined;
  const content = [
    tag("memory", { unit: "MiB" }, "2048"),
    tag("vcpu", {}, "2"),
    tag("os", { firmware }, tag("type", { arch, machine }, "hvm")),
    "<features><acpi/></features>",
    // Recent distributions do not run on QEMU's default CPU.
    { kvm: tag("cpu", { mode: "host-passthrough" }), qemu: tag("cpu", { mode: "maximum" }) }[virtType] ?? "",
    `<devices>
      <disk device="disk"><source file="-"/><target dev="vda" bus="virtio"/></disk>
      <serial type="pty"/>
      <rng model="virtio"><backend model="random">/dev/urandom</backend></rng>
      ${isX86 ? '<video><model type="vga"/></video>' : ""}
    </devices>`,
  ];
  return parse(tag("domain", { type: virtType }, ...content));
}

/** The base's definition, less all that two domains cannot share. */
function forCopy({ settings }: DomainSpec, base: string): Element {
  const domain = parse(base);
  drop(domain, "name", "uuid", "title", "description", "devices/interface/mac", "devices/interface/target");
  append(domain, tag("description", {}, escaped(`Cloned from ${settings.base_domain}`)));
  const remove = (element: Element) => element.parentNode?.removeChild(element);
  all(domain, "sysinfo/system/entry")
    .filter((entry) => textAt(entry, "@name") === "uuid")
    .forEach(remove);
  all(domain, "metadata")
    .flatMap(childrenOf)
    .filter((one) => one.namespaceURI?.startsWith("urn:saltern:"))
    .forEach(remove);
  for (const genid of all(domain, "genid")) genid.textContent = "";
  for (const nvram of all(domain, "os/nvram")) {
    // Left without a path, it gets a file of its own. As its template, the base's keeps the boot entries.
    if (nvram.textContent?.trim() && !textAt(domain, "os@firmware")) nvram.setAttribute("template", nvram.textContent);
    nvram.textContent = "";
  }
  for (const channel of all(domain, "devices/channel"))
    if (textAt(channel, "@type") === "unix") drop(channel, "source");
  for (const port of [...all(domain, "devices/serial"), ...all(domain, "devices/console")]) {
    drop(port, "log", "source", "protocol");
    port.setAttribute("type", "pty");
  }
  for (const graphics of all(domain, "devices/graphics").filter((one) => one.hasAttribute("port"))) {
    for (const attribute of ["port", "tlsPort"]) graphics.removeAttribute(attribute);
    graphics.setAttribute("autoport", "yes");
  }
  if (settings.virt_type) domain.setAttribute("type", settings.virt_type);
  return domain;
}

function setDisks(domain: Element, { disks }: Plan, volumes: OwnVolume[]): void {
  for (const [index, disk] of writableDisks(domain).entries()) {
    const [path, isDevice] = [volumes[index]?.path, disks[index]?.pool.type === "logical"];
    if (!first(disk, "driver")) append(disk, tag("driver", { name: "qemu" }));
    first(disk, "driver")?.setAttribute("type", `${disks[index]?.original.format}`);
    // By path, since AppArmor's rules leave out a disk that is named by its pool and volume.
    disk.setAttribute("type", isDevice ? "block" : "file");
    drop(disk, "source", "backingStore");
    append(disk, tag("source", isDevice ? { dev: path } : { file: path }));
  }
  const seed = volumes.find(({ role }) => role === "seed");
  if (!seed) return;
  // A copy of one of saltern's machines would otherwise see two seeds, and might take its base's name and key.
  for (const disk of all(domain, "devices/disk")) {
    if (textAt(disk, "serial") === "saltern-seed") disk.parentNode?.removeChild(disk);
  }
  const taken = all(domain, "devices/disk").map((disk) => textAt(disk, "target@dev"));
  const dev = [..."zyxwvu"].map((letter) => `vd${letter}`).find((name) => !taken.includes(name));
  // Not a CD: the kernels of some cloud images have no driver for one.
  const parts = [tag("source", { file: seed.path }), tag("target", { dev, bus: "virtio" })];
  const fixed = '<driver name="qemu" type="raw"/><readonly/><serial>saltern-seed</serial>';
  append(first(domain, "devices") as Element, tag("disk", { type: "file", device: "disk" }, ...parts, fixed));
}

function setNetwork(domain: Element, spec: DomainSpec, sshPort: number | undefined): void {
  const { bridge, ip_source } = spec.settings;
  const network = networkOf(spec);
  const devices = first(domain, "devices") as Element;
  if (network || bridge) {
    drop(domain, "devices/interface");
    for (const line of all(domain, "commandline")) if (serialize(line).includes("id=saltern")) domain.removeChild(line);
  }
  if (sshPort) {
    // libvirt itself forwards a port only through passt, which few hosts have. The slot is one that it does not use.
    const words = ["-netdev", `user,id=saltern,hostfwd=tcp:127.0.0.1:${sshPort}-:22`];
    words.push("-device", "virtio-net-pci,netdev=saltern,addr=0x18");
    const line = words.map((value) => tag("qemu:arg", { value }));
    append(domain, tag("qemu:commandline", { "xmlns:qemu": QEMU }, ...line));
    domain.setAttribute("xmlns:qemu", QEMU);
  } else if (network || bridge) {
    const source = tag("source", bridge ? { bridge } : { network });
    append(devices, tag("interface", { type: bridge ? "bridge" : "network" }, source, '<model type="virtio"/>'));
  }
  const hasAgent = all(devices, "channel").some((channel) => textAt(channel, "target@name") === AGENT);
  if (ip_source === "qemu-agent" && !hasAgent) {
    append(devices, tag("channel", { type: "unix" }, tag("target", { type: "virtio", name: AGENT })));
  }
}

export function definitionOf(spec: DomainSpec, plan: Plan, labels: StoredLabels, build: Build): string {
  const { memory, num_cpus } = spec.settings;
  const domain = "base" in plan.start ? forCopy(spec, plan.start.base) : forImage(spec, plan.start);
  append(domain, tag("name", {}, escaped(spec.name)), tag("uuid", {}, build.id));
  if (!first(domain, "metadata")) append(domain, tag("metadata"));
  append(first(domain, "metadata") as Element, labelsXml(labels, NAMESPACES.labels), buildXml(build, NAMESPACES.build));
  if (memory) {
    drop(domain, "memory", "currentMemory");
    append(domain, tag("memory", { unit: "MiB" }, `${memory}`));
  }
  if (num_cpus) {
    drop(domain, "vcpu", "vcpus", "cpu/topology");
    append(domain, tag("vcpu", {}, `${num_cpus}`));
  }
  setDisks(domain, plan, build.volumes);
  setNetwork(domain, spec, build.sshPort);
  return serialize(domain);
}
