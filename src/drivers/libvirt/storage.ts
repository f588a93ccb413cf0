import { open } from "node:fs/promises";
import { lines, type Virsh } from "./virsh.js";
import { parse, textAt } from "./xml.js";

export interface Volume {
  pool: string;
  name: string;
  path: string;
}

export interface Pool {
  name: string;
  active: boolean;
  type: string;
  /** The folder that its volumes are in. */
  path: string;
  /** Empty unless it is active. */
  volumes: Volume[];
}

export interface DiskImage {
  format: string;
  /** As the guest sees it. */
  bytes: number;
  /** The path of the volume that it is an overlay of. */
  backing?: string;
}

export async function listPools(virsh: Virsh, signal: AbortSignal): Promise<Pool[]> {
  const { active, inactive } = await virsh.names("pool-list", signal);
  const definitions = [...active, ...inactive].map((name) => ["pool-dumpxml", `--pool=${name}`]);
  const outputs = await virsh.read([...definitions, ...active.map((name) => ["vol-list", `--pool=${name}`])], signal);
  return [...active, ...inactive].map((name, index) => {
    const xml = parse(outputs[index] ?? "");
    const rows = lines(outputs[definitions.length + index]).map((row) => row.split(/ {2,}(?=\S)(?!.* {2,}\/)/, 2));
    const volumes = rows.map(([volume = "", path = ""]) => ({ pool: name, name: volume, path }));
    const [type = "", path = ""] = [textAt(xml, "@type"), textAt(xml, "target/path")];
    return { name, active: index < active.length, type, path: path.replace(/\/$/, ""), volumes };
  });
}

/** `undefined` for a volume that libvirt cannot describe, if `lenient`. */
export async function describeVolumes(
  virsh: Virsh,
  volumes: Volume[],
  signal: AbortSignal,
  lenient = false,
): Promise<(DiskImage | undefined)[]> {
  const commands = volumes.map(({ pool, name }) => ["vol-dumpxml", `--pool=${pool}`, `--vol=${name}`]);
  return (await virsh.read(commands, signal, () => lenient)).map((text) => {
    if (!text) return undefined;
    const xml = parse(text);
    const format = textAt(xml, "target/format@type") ?? "raw";
    return { format, bytes: Number(textAt(xml, "capacity")), backing: textAt(xml, "backingStore/path") };
  });
}

/** What a local file is, by its first sector, or why no guest could boot from it. */
export async function describeFile(path: string): Promise<DiskImage | string> {
  const file = await open(path);
  try {
    const { buffer: start } = await file.read(Buffer.alloc(512), 0, 512, 0);
    if (start.toString("latin1", 0, 4) === "QFI\xfb") {
      if (start.readBigUInt64BE(8) !== 0n) return "is an overlay of another file";
      return { format: "qcow2", bytes: Number(start.readBigUInt64BE(24)) };
    }
    if (start.readUInt16BE(510) === 0x55aa) return { format: "raw", bytes: (await file.stat()).size };
    return "is neither a qcow2 image nor a raw disk with partitions";
  } finally {
    await file.close();
  }
}
