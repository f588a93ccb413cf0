// Salt's releases put a length before the bus's frames on neither socket, on one, or on both.
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { decode, decodeMultiStream, encode } from "@msgpack/msgpack";
import { afterAll, describe, expect, test, vi } from "vitest";
import { tempDir, writeTree } from "../lab/index.js";
import { eventually, overhear, startMaster, startMinion, textOf } from "../lab/salt.js";
import { reach, signal, within } from "./forms.js";

const lab = await startMaster({ kind: "stand-in" });
const heard = await overhear(lab);
await startMinion(lab, "web1");
await vi.waitUntil(() => heard("salt/minion/web1/start").length > 0, 80_000);

const READERS = {
  async *plain(socket) {
    for await (const frame of decodeMultiStream(socket)) {
      if (!frame?.body) throw new Error("not a frame");
      yield frame;
    }
  },
  async *lengths(socket) {
    let held = Buffer.alloc(0);
    for await (const chunk of socket) {
      held = Buffer.concat([held, chunk]);
      while (held.length >= 4 && held.length >= 4 + held.readUInt32BE()) {
        const end = 4 + held.readUInt32BE();
        yield decode(held.subarray(4, end));
        held = held.subarray(end);
      }
    }
  },
};
const WRITERS = {
  plain: encode,
  lengths: (frame) =>
    Buffer.concat([Buffer.from(encode(frame).length.toString(16).padStart(8, "0"), "hex"), encode(frame)]),
};

const servers = [];
afterAll(() => {
  for (const server of servers) server.close();
});

/** The same master, behind sockets of these framings. */
async function reframed(framings) {
  const root = tempDir();
  const [own, theirs] = [root, lab.root].map((one) => join(one, "var/run/salt/master"));
  mkdirSync(own, { recursive: true });
  for (const [name, framing] of Object.entries(framings)) {
    const file = `master_event_${name}.ipc`;
    const server = createServer(async (client) => {
      const master = connect(join(theirs, file));
      const end = () => [client.destroy(), master.destroy()];
      for (const socket of [client, master]) socket.on("error", end).on("close", end);
      const [frames, to, write] =
        name === "pub"
          ? [READERS.plain(master), client.resume(), WRITERS[framing]]
          : [READERS[framing](client), master, WRITERS.plain];
      try {
        for await (const frame of frames) to.write(write(frame));
      } catch {
        end();
      }
    }).listen(join(own, file));
    servers.push(server);
    await once(server, "listening");
  }
  const { local } = lab.access;
  const moved = {
    root_dir: dirname(root),
    sock_dir: own,
    cachedir: join(lab.root, "var/cache/salt/master"),
    pki_dir: lab.pkiDir,
  };
  writeTree(root, { master: textOf(join(lab.configDir, "master")), "master.d/moved.conf": JSON.stringify(moved) });
  return { kind: lab.kind, configDir: root, access: { local: { ...local, config_dir: root } } };
}

describe.each([
  ["plain", "plain"],
  ["lengths", "lengths"],
  ["plain", "lengths"],
  ["lengths", "plain"],
])("a bus that gives %s frames and takes %s frames", (pub, pull) => {
  test.each(["local", "ssh"])("carries events once each, and answers, by %s", async (form) => {
    const master = await reach(form, await reframed({ pub, pull }));
    const tag = `salt/cloud/${pub}-${pull}-${form}/`;
    await Promise.all([1, 2].map((n) => master.fire(`${tag}${n}`, { n }, signal)));
    // Only the bus tells a job's own code: the command would say 1.
    const answers = await master.call({ ids: ["web1"] }, { fun: "cmd.run", args: ["sleep 0.2; exit 3"] }, within(60));
    expect(answers.get("web1")?.retcode).toBe(3);
    await master.close();
    await eventually(() => heard(tag).map(({ data }) => data.n)).toEqual([1, 2]);
    expect(master.events.filter(({ type }) => type === "warning")).toEqual([]);
  });
});
