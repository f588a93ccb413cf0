import { isUtf8 } from "node:buffer";
import { decode, ExtData, encode } from "@msgpack/msgpack";
import { isMapping } from "../common/data.js";
import { SalternError } from "../common/errors.js";
import type { Entry, EtcdClient } from "./client.js";
import type { EtcdProfile } from "./profile.js";

const MSGPACK_UINT8 = 0xcc;

/** Such a byte is a character as text, and a number from 32 to 126 as msgpack. */
function isAmbiguous(bytes: Uint8Array): boolean {
  const [byte = 0] = bytes;
  return bytes.length === 1 && byte >= 0x20 && byte <= 0x7e;
}

export function encodeValue({ encodeValues }: EtcdProfile, value: unknown): Buffer {
  if (encodeValues === false) return Buffer.from(typeof value === "string" ? value : JSON.stringify(value ?? null));
  const packed = encode(value, { ignoreUndefined: true });
  return isAmbiguous(packed) ? Buffer.of(MSGPACK_UINT8, ...packed) : Buffer.from(packed);
}

function textOf(bytes: Uint8Array): string {
  if (!isUtf8(bytes)) throw new Error("not UTF-8");
  return Buffer.from(bytes).toString();
}

/** Python packs bytes apart from text, and both mean text to Salt. */
function withText(value: unknown): unknown {
  if (value instanceof Uint8Array) return textOf(value);
  if (value instanceof ExtData) throw new Error("an extension type");
  if (value instanceof Date) return value.toISOString();
  if (Array.isArray(value)) return value.map(withText);
  if (!isMapping(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, withText(item)]));
}

function unpack(bytes: Uint8Array): { value: unknown } | undefined {
  try {
    return { value: withText(decode(bytes)) };
  } catch {
    return undefined;
  }
}

export function undecodable(client: EtcdClient, entry: Entry, fault: string, fix?: string): SalternError {
  const message = `Could not decode the value of ${client.where(entry.key.toString())}: ${fault}.`;
  return new SalternError("etcd-undecodable", message, { fix });
}

export function decodeValue(client: EtcdClient, entry: Entry): unknown {
  const { encodeValues, sharedWithSalt } = client.profile;
  const bytes = entry.value;
  const mayBePacked = encodeValues ?? (sharedWithSalt || !isAmbiguous(bytes));
  const unpacked = mayBePacked ? unpack(bytes) : undefined;
  if (unpacked) return unpacked.value;
  if (encodeValues !== true && isUtf8(bytes)) return bytes.toString();
  if (encodeValues === undefined) throw undecodable(client, entry, "it is neither msgpack nor UTF-8 text");
  const fix = "Leave etcd.encode_values out of the profile to read both msgpack and plain text.";
  throw undecodable(client, entry, encodeValues ? "it is not msgpack" : "it is not UTF-8 text", fix);
}
