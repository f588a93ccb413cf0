// What is really there, read from the cloud, the hosts and the master. Nothing here asks the product.
import { createPublicKey } from "node:crypto";
import { statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { CHECKOUT } from "../lab/servers.mjs";
import { entriesOf, filesUnder, textOf } from "./files.mjs";

const PATIENCE_MS = 30_000;

/** The minion daemon on a host, unless there is none: its `pid` there, and whether it is `frozen`. */
export function minionOn({ root, proc = join(root, "proc") }) {
  const pid = Number(textOf(join(root, proc === "/proc" ? "var/run" : "run", "salt-minion.pid")));
  if (!textOf(join(proc, `${pid}/cmdline`)).includes("salt-minion")) return undefined;
  return { pid, frozen: /\) T /.test(textOf(join(proc, `${pid}/stat`))) };
}

function saltifiedThings(name, { root, address }) {
  const [files, runs] = [filesUnder(join(root, "etc/salt")), Boolean(minionOn({ root }))];
  const state = JSON.stringify({ files, runs });
  const backups = entriesOf(join(root, "etc")).filter((entry) => entry.name.startsWith("salt.before-saltern"));
  const marks = [address, `the minion on ${name}`];
  return [
    { kind: "host", id: name, owner: name, root, state: Boolean(textOf(join(root, "run/sshd.pid"))) },
    ...(runs || Object.keys(files).length > 0 ? [{ kind: "minion", id: `on ${name}`, owner: name, marks, state }] : []),
    ...backups.map((entry) => ({ kind: "backup", id: `${entry.name} on ${name}`, owner: name, marks: [entry.name] })),
  ];
}

/** Every thing, by its kind and id. */
export async function lookAt({ cloud, otherCloud, master, hosts }) {
  await Promise.all([cloud.settle(), otherCloud?.settle()]);
  const keys = (kind, list) =>
    Object.entries(master.keys(list)).map(([id, state]) => ({ kind, id, owner: id, marks: [`key ${id}`], state }));
  const things = [
    ...(await cloud.look()),
    ...((await otherCloud?.look()) ?? []).map((thing) => ({ ...thing, id: `${thing.id} of the other account` })),
    ...[...hosts].flatMap(([name, host]) => saltifiedThings(name, host)),
    ...keys("accepted key", "minions"),
    ...keys("pending key", "minions_pre").filter(({ id }) => id === "waiting"),
  ];
  return new Map(things.map((thing) => [`${thing.kind} ${thing.id}`, thing]));
}

export function machinesIn(things, name) {
  return [...things.values()].filter(({ kind, owner }) => owner === name && (kind === "machine" || kind === "host"));
}

/** Why the machine of this name is not a live minion `id` with its accepted key, or `undefined` if it is. */
export async function whyNotLive({ master }, things, name, id = name) {
  const machine = machinesIn(things, name).find(({ root }) => root);
  if (!machine) return "it has no machine";
  const [accepted, held] = [master.keys()[id], textOf(join(machine.root, "etc/salt/pki/minion/minion.pem"))];
  if (!accepted) return "it has no accepted key";
  if (!held || !createPublicKey(held).equals(createPublicKey(accepted))) return "it does not hold its accepted key";
  // A minion needs a moment to find a master that has come back.
  for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await pause(100)) {
    const minion = minionOn(machine);
    if (!minion || minion.frozen) return "no minion runs on it";
    if (await master.answersPing(id)) return undefined;
  }
  return "it does not answer a ping";
}

/** What saltern keeps of each machine, as things: its record, and its login key. `written` is from `writings`. */
export function recordsIn({ stateDir }, written) {
  const records = written.filter(([place]) => /\/records\/(?!.*\/\.)/.test(place)).map(([, text]) => JSON.parse(text));
  const ownerOf = (path) => records.find(({ token }) => path.startsWith(token))?.name ?? "no record";
  return [
    ...records.map(({ name, token }) => ({ kind: "record", id: `${token} of ${name}`, owner: name })),
    ...Object.entries(filesUnder(join(stateDir, "keys"))).map(([id, state]) => ({
      kind: "key file",
      id,
      owner: ownerOf(id),
      state,
    })),
  ];
}

async function etcdValues({ etcd, id }) {
  const body = JSON.stringify({ key: btoa(`/${id}/`), range_end: btoa(`/${id}0`) });
  const reply = await fetch(`http://${etcd.members[0].endpoint}/v3/kv/range`, { method: "POST", body });
  if (!reply.ok) throw new Error(`etcd said ${reply.status}.`);
  return ((await reply.json()).kvs ?? []).map(({ key, value = "" }) => [`etcd's ${atob(key)}`, atob(value)]);
}

/** `[place, text, owner]` for all that was written down. Login keys and the sandbox's hosts are where they belong. */
export async function writings(world, things) {
  const under = (folder, isWanted, owner) =>
    Object.entries(filesUnder(folder, isWanted)).map(([path, text]) => [join(folder, path), text, owner]);
  const exempt = ["keys", "providers"].map((name) => join(world.stateDir, name));
  // The lane's temp folder outlives a seed, and holds the command's large cache of compiled code.
  function isNew(path) {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats?.isDirectory() || stats?.ctimeMs >= world.began;
  }
  const machines = [...things.values()].filter(({ root }) => root);
  return [
    ...under(world.stateDir, (path) => !exempt.includes(path)),
    ...under(world.temp),
    ...under(world.lane.temp, isNew),
    ...(world.etcd ? await etcdValues(world) : []),
    // The checkout is mounted on every host, and may lie in /tmp.
    ...machines.flatMap((machine) =>
      under(join(machine.root, "tmp"), (path) => path !== join(machine.root, CHECKOUT), machine),
    ),
  ];
}
