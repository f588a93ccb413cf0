// The three ways to reach a lab master, and a listener on its bus that shares no code with them.
import { connect } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { decode, decodeMultiStream } from "@msgpack/msgpack";
import { afterAll } from "vitest";
import { machineSettings } from "../../src/config/settings.js";
import { rootedAt } from "../../src/drivers/sandbox/place.js";
import { layoutOf } from "../../src/master/direct/master-config.js";
import { openMaster } from "../../src/master/open.js";

export const FORMS = ["local", "api"];
export const signal = new AbortController().signal;
export const within = (seconds) => ({ timeoutMs: seconds * 1000, signal });

const opened = [];
afterAll(() => Promise.all(opened.map((master) => master.close())));

/** The master that a `master_access` value names, with what it reports as `events`. */
export function open(access, context = {}) {
  const events = [];
  const report = (event) => events.push(event);
  const checked = machineSettings.parse({ master_access: access }).master_access;
  const master = openMaster(checked, { masterFile: "/nowhere/master", opts: {}, report, ...context });
  opened.push(master);
  return Object.assign(master, { events });
}

export async function reach(form, lab) {
  return open(form === "api" ? { api: lab.api } : lab.access);
}

export async function overhear(lab) {
  const socket = connect(layoutOf(rootedAt(lab.root, "master"), {}).bus.pub);
  const heard = [];
  const read = async () => {
    for await (const { body } of decodeMultiStream(socket)) {
      const end = Buffer.from(body).indexOf("\n\n");
      heard.push({ tag: Buffer.from(body.subarray(0, end)).toString(), data: decode(body.subarray(end + 2)) });
    }
  };
  await new Promise((resolve, reject) => socket.on("connect", resolve).on("error", reject));
  void Promise.allSettled([read()]);
  return (prefix) =>
    heard.filter(({ tag }) => (typeof prefix === "string" ? tag.startsWith(prefix) : prefix.test(tag)));
}
