import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { join } from "node:path";
import { decode, decodeMultiStream, encode } from "@msgpack/msgpack";
import { isMapping, type Mapping } from "../../../src/common/data.js";
import { eventBody } from "../../../src/sandbox/master/event-bus.js";
import type { Options } from "../../../src/sandbox/options.js";
import { HttpError } from "./http-error.js";

export async function openBusSocket(options: Options, end: "pub" | "pull"): Promise<Socket> {
  const socket = connect(join(options.sock_dir, `master_event_${end}.ipc`));
  await once(socket, "connect").catch(() => {
    throw new HttpError(503, "Salt Master is not available.");
  });
  return socket.on("error", () => socket.destroy());
}

export async function fireEvent(options: Options, tag: string, data: Mapping): Promise<void> {
  const socket = await openBusSocket(options, "pull");
  // The master closes its end once it has passed the event on, which keeps events in order.
  await once(socket.resume().end(encode({ head: {}, body: eventBody(tag, data) })), "close");
}

export async function* eventsOf(pub: Socket): AsyncIterable<{ tag: string; data: unknown }> {
  for await (const frame of decodeMultiStream(pub)) {
    if (!isMapping(frame) || !(frame.body instanceof Uint8Array)) continue;
    const body = Buffer.from(frame.body);
    const end = body.indexOf("\n\n");
    yield { tag: body.toString("utf8", 0, end), data: decode(body.subarray(end + 2)) };
  }
}
