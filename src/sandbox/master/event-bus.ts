import { chmodSync, mkdirSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import { decodeMultiStream, encode } from "@msgpack/msgpack";
import { isMapping, type Mapping } from "../../common/data.js";
import { messageOf } from "../../common/errors.js";
import { listen } from "../channel.js";
import type { Log } from "../log.js";

export type Fire = (tag: string, data: Mapping) => void;

async function serveSocket(path: string, onClient: (socket: Socket) => void): Promise<void> {
  if (Buffer.byteLength(path) > 107) throw new Error(`The socket path ${path} is too long. Shorten sock_dir.`);
  rmSync(path, { force: true });
  await listen(createServer(onClient), { path });
  chmodSync(path, 0o600);
}

/** Salt's event bus: what is fired, or written to the pull socket, goes to every reader of the pub socket. */
export async function startEventBus(sockDir: string, log: Log): Promise<Fire> {
  const readers = new Set<Socket>();
  const broadcast = (body: unknown): void => {
    const frame = encode({ head: {}, body });
    for (const reader of readers) reader.write(frame);
  };
  const relay = async (writer: Socket): Promise<void> => {
    for await (const frame of decodeMultiStream(writer)) if (isMapping(frame)) broadcast(frame.body);
  };
  mkdirSync(sockDir, { recursive: true });
  await serveSocket(join(sockDir, "master_event_pull.ipc"), (writer) => {
    relay(writer).catch((error) => log("error", `Bad event: ${messageOf(error)}`));
  });
  await serveSocket(join(sockDir, "master_event_pub.ipc"), (reader) => {
    readers.add(reader.resume());
    for (const end of ["error", "close"]) reader.on(end, () => readers.delete(reader));
  });
  return (tag, data) => broadcast(eventBody(tag, data));
}

export function eventBody(tag: string, data: Mapping): Buffer {
  const stamped = { ...data, _stamp: new Date().toISOString().replace("Z", "000") };
  return Buffer.concat([Buffer.from(`${tag}\n\n`), encode(stamped, { ignoreUndefined: true })]);
}
