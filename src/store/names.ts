import { sha256 } from "../common/digest.js";
import type { RecordKey } from "./record.js";

/** Well within the 255 bytes of a file name, and the 143 of an eCryptfs one. */
const LONGEST_SEGMENT = 128;
const DIGEST_LENGTH = 32;

function escaped(text: string): string {
  return Buffer.from(text).toString("hex").toUpperCase().replace(/../g, "%$&");
}

/** Any name as one segment of a path or key. Capitals are escaped too, as some file systems ignore case. */
export function segmentOf(name: string): string {
  const segment = name.replace(/^\.|[^a-z0-9._-]+/g, escaped) || "%";
  if (segment.length <= LONGEST_SEGMENT) return segment;
  const digest = sha256(name).slice(0, DIGEST_LENGTH);
  return `${segment.slice(0, LONGEST_SEGMENT - DIGEST_LENGTH - 1)}~${digest}`;
}

/** The reverse of `segmentOf`. Of a name that was shortened, it gives the start and the digest. */
export function nameOf(segment: string): string {
  if (segment === "%") return "";
  return segment.replace(/(?:%[0-9A-F]{2})+/g, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());
}

export function recordPath({ provider, driver, name, slot }: RecordKey): string {
  return [provider, driver, name].map(segmentOf).join("/") + (slot ? `@${segmentOf(slot)}` : "");
}

export function recordKeyOf(path: string): RecordKey {
  const [unslotted = "", slot] = path.split("@");
  const [provider = "", driver = "", ...name] = unslotted.split("/").map(nameOf);
  return { provider, driver, name: name.join("/"), ...(slot && { slot }) };
}
