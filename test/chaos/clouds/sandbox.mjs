// The product's own sandbox, read from its folders. See ../clouds.mjs for what a cloud offers.
import { createHash } from "node:crypto";
import { join } from "node:path";
import { entriesOf, textOf } from "../files.mjs";
import { MasterAt } from "../master.mjs";

export default function sandbox({ parts }, stateDir) {
  const folder = join(stateDir, "providers/cloud.sandbox");
  const port = () => JSON.parse(textOf(join(folder, "master/ports.json"))).ret_port;
  const master = new MasterAt(join(folder, "master"), () => ({ host: "127.0.0.1", port: port() }));
  const folders = () => entriesOf(join(folder, "hosts")).map(({ name }) => name);
  function thingOf(name) {
    const root = join(folder, "hosts", name);
    const token = JSON.parse(textOf(join(root, ".sandbox/host.json")) || "{}").labels?.token ?? "";
    const id = `sb-${createHash("sha256").update(token).digest("hex").slice(0, 12)}`;
    if (name.startsWith(".")) return { kind: "half-made host", id: name, marks: [name.slice(1), token] };
    return { kind: "machine", id, owner: name, marks: [id, token], root, proc: "/proc" };
  }
  return {
    master,
    provider: { driver: "sandbox" },
    secrets: [],
    lag() {},
    hosts: () => [],
    settle() {},
    look: () => folders().map(thingOf),
    async stop() {
      const roots = [master.root, ...folders().map((name) => join(folder, "hosts", name))];
      for (const root of roots) await parts.powerOff(root, new AbortController().signal);
    },
  };
}
