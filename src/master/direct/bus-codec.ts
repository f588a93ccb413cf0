import { decode, decodeMultiStream, ExtData, encode } from "@msgpack/msgpack";
import { isMapping, type Mapping } from "../../common/data.js";
import type { SaltEvent } from "../event-feed.js";

const TAG_END = "\n\n";
const LARGEST_EVENT = 256 * 1024 * 1024;

/** A frame is msgpack's `{head, body}`. Newer masters put its length before it, on one socket or on both. */
export type Framing = "plain" | "length-prefixed";
const LENGTH_BYTES = 4;

/** These keep a corrupt length from being waited for, or allocated. */
const FRAME_LIMITS = { maxBinLength: LARGEST_EVENT, maxStrLength: 65_536, maxArrayLength: 1024, maxMapLength: 1024 };

/** Takes out the lengths, if the stream has them. A msgpack mapping starts at 0x80 or above, and no length does. */
async function* withoutLengths(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
  let isPlain: boolean | undefined;
  let length = Buffer.alloc(0);
  let leftOfFrame = 0;
  for await (let chunk of chunks) {
    if (chunk[0] !== undefined) isPlain ??= chunk[0] >= 0x80;
    if (isPlain) yield chunk;
    while (!isPlain && chunk.length > 0) {
      const part = chunk.subarray(0, leftOfFrame || LENGTH_BYTES - length.length);
      chunk = chunk.subarray(part.length);
      if (leftOfFrame > 0) {
        leftOfFrame -= part.length;
        yield part;
      } else {
        length = Buffer.concat([length, part]);
        if (length.length === LENGTH_BYTES) [leftOfFrame, length] = [length.readUInt32BE(), Buffer.alloc(0)];
      }
    }
  }
}

/** The events in the bytes of Salt's bus. Frames of another shape are passed over, and bad msgpack throws. */
export async function* readEvents(bytes: AsyncIterable<Uint8Array>): AsyncIterable<SaltEvent> {
  for await (const frame of decodeMultiStream<undefined>(withoutLengths(bytes), FRAME_LIMITS)) {
    if (!isMapping(frame) || !(frame.body instanceof Uint8Array)) continue;
    const body = Buffer.from(frame.body);
    const end = body.indexOf(TAG_END);
    if (end < 0) continue;
    yield { tag: body.toString("utf8", 0, end), data: () => dataOf(body.subarray(end + TAG_END.length)) };
  }
}

function dataOf(bytes: Uint8Array): Mapping | undefined {
  try {
    // Python's mappings may have bytes, None or booleans for keys.
    const mapKeyConverter = (key: unknown): string => String(plain(key));
    const data = plain(decode(bytes, { maxArrayLength: bytes.length, mapKeyConverter }));
    return isMapping(data) ? data : undefined;
  } catch {
    // Anyone on the master can fire anything, and one bad event says nothing of the next.
    return undefined;
  }
}

/** As Salt's JSON shows it: bytes, and the dates that Salt packs as extensions, become text. */
function plain(value: unknown): unknown {
  if (value instanceof ExtData) return plain(value.data);
  if (value instanceof Uint8Array) return Buffer.from(value).toString();
  if (Array.isArray(value)) return value.map(plain);
  return isMapping(value) ? Object.fromEntries(Object.entries(value).map(([key, item]) => [key, plain(item)])) : value;
}

export function eventFrame(tag: string, data: Mapping, framing: Framing): Uint8Array {
  const body = Buffer.concat([Buffer.from(tag + TAG_END), encode(data, { ignoreUndefined: true })]);
  const frame = encode({ head: {}, body });
  if (framing === "plain") return frame;
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt32BE(frame.length);
  return Buffer.concat([length, frame]);
}
