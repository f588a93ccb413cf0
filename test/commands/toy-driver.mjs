// A cloud of files, for tests that need many machines or one that hangs. A machine's name says how it behaves.
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";

async function open({ settings: { folder } }) {
  const machines = join(folder, "machines");
  mkdirSync(machines, { recursive: true });
  const list = () => readdirSync(machines).map((name) => JSON.parse(readFileSync(join(machines, name), "utf8")));
  const untilReleased = async (signal) => {
    while (!existsSync(join(folder, "release"))) await sleep(50, undefined, { signal });
  };
  return {
    account: folder,
    check: async () => [],
    list: async () => list(),
    async create({ spec: { name, settings }, labels, journal, signal }) {
      const summary = { id: `toy-${name}`, state: "running" };
      const details = { ...summary, location: settings.location ?? "here" };
      const machine = {
        id: summary.id,
        name,
        phase: "running",
        publicIps: [],
        privateIps: [],
        labels,
        summary,
        details,
      };
      await journal.add({ kind: "disk", id: `disk-${name}` });
      writeFileSync(join(machines, name), JSON.stringify(machine));
      if (name.startsWith("bad")) throw new Error('The toy cloud is <full> & "sorry".');
      if (/^(slow|stuck)/.test(name)) await untilReleased(signal);
      return machine;
    },
    access: () => ({ host: "127.0.0.1", port: 9, usernames: [], saltAddress: "127.0.0.1" }),
    async destroy({ machine, token, journal, signal }) {
      const { name } = machine ?? list().find(({ labels }) => labels.token === token) ?? {};
      if (name?.startsWith("stuck")) await untilReleased(signal);
      if (name) rmSync(join(machines, name));
      for (const resource of [...journal.resources]) await journal.remove(resource);
      return { output: { state: "gone" }, leftBehind: [] };
    },
    catalog: async (kind) => ({ [`${kind}-1`]: { id: 1 } }),
    actions: { poke: async ({ name }, args) => ({ poked: name, ...args }) },
    functions: { echo: async (args) => args },
  };
}

export default { name: "toy", settings: z.object({ folder: z.string(), location: z.string().optional() }), open };
