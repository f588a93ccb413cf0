// The disk that cloud-init's NoCloud source reads: an ISO 9660 image named "cidata", with a few files at its root.

const SECTOR = 2048;
const [DESCRIPTOR, PATHS_LE, PATHS_BE, ROOT, FIRST_FILE] = [16, 18, 19, 20, 21];

/** The format has each number twice, little-endian and then big-endian. */
function bothWays(value: number, bytes: number): Buffer {
  const both = Buffer.alloc(bytes * 2);
  both.writeUIntLE(value, 0, bytes);
  both.writeUIntBE(value, bytes, bytes);
  return both;
}

function directoryRecord(name: string, sector: number, size: number, isFolder = false): Buffer {
  const record = Buffer.alloc(34 + name.length - (name.length % 2));
  record[0] = record.length;
  record.set(bothWays(sector, 4), 2);
  record.set(bothWays(size, 4), 10);
  record.set([70, 1, 1], 18);
  record[25] = isFolder ? 2 : 0;
  record.set(bothWays(1, 2), 28);
  record[32] = name.length;
  record.write(name, 33, "latin1");
  return record;
}

/** Linux shows the names in small letters, and without the version. */
function isoImage(files: Record<string, string>): Buffer {
  const records = ["\0", "\x01"].map((name) => directoryRecord(name, ROOT, SECTOR, true));
  const contents = new Map<number, Buffer>();
  let sectors = FIRST_FILE;
  for (const [name, text] of Object.entries(files)) {
    const content = Buffer.from(text);
    records.push(directoryRecord(`${name.toUpperCase()}.;1`, sectors, content.length));
    contents.set(sectors, content);
    sectors += Math.ceil(content.length / SECTOR) || 1;
  }
  const image = Buffer.alloc(sectors * SECTOR);
  const descriptor = image.subarray(DESCRIPTOR * SECTOR);
  descriptor.write(`\x01CD001\x01\0${"".padEnd(32)}${"cidata".padEnd(32)}`, "latin1");
  descriptor.set(bothWays(sectors, 4), 80);
  descriptor.set(Buffer.concat([bothWays(1, 2), bothWays(1, 2), bothWays(SECTOR, 2), bothWays(10, 4)]), 120);
  descriptor.writeUInt32LE(PATHS_LE, 140);
  descriptor.writeUInt32BE(PATHS_BE, 148);
  descriptor.set(records[0] as Buffer, 156);
  descriptor[881] = 1;
  descriptor.write("\xffCD001\x01", SECTOR, "latin1");
  image.set([1, 0, ROOT, 0, 0, 0, 1, 0], PATHS_LE * SECTOR);
  image.set([1, 0, 0, 0, 0, ROOT, 0, 1], PATHS_BE * SECTOR);
  image.set(Buffer.concat(records), ROOT * SECTOR);
  for (const [sector, content] of contents) image.set(content, sector * SECTOR);
  return image;
}

export function seedImage(machine: { id: string; name: string; publicKey?: string; userdata?: string }): Buffer {
  const { id, name, publicKey, userdata = "#cloud-config\n{}\n" } = machine;
  return isoImage({
    "meta-data": JSON.stringify({
      "instance-id": id,
      "local-hostname": name,
      "public-keys": publicKey ? [publicKey] : [],
    }),
    "user-data": userdata,
    // Each image has its own name for its user, so the key is let in as root too. User data can overrule this.
    "vendor-data": "#cloud-config\ndisable_root: false\n",
  });
}
