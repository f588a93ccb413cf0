import type { IRequestOp } from "etcd3";
import type { Mapping } from "../common/data.js";
import { codeOf, SalternError } from "../common/errors.js";
import {
  deleteOp,
  type Entry,
  type EtcdClient,
  entriesOf,
  folderOf,
  getOp,
  putOp,
  rangeUnder,
  unchangedSince,
  unlessDenied,
} from "./client.js";
import { decodeValue, encodeValue } from "./values.js";

/** Sorted entries, each with what is left of its key to be split into folders. */
type Paths = { names: string[]; entry: Entry }[];

function nest(client: EtcdClient, paths: Paths, depth: number): Mapping {
  const groups = new Map<string, Paths>();
  for (const path of paths) {
    const name = path.names[depth] ?? "";
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name)?.push(path);
  }
  const children = [...groups].map(([name, group]) => {
    const leaf = group.find(({ names }) => names.length <= depth + 1);
    if (!leaf) return [name, nest(client, group, depth + 1)];
    if (group.length === 1) return [name, decodeValue(client, leaf.entry)];
    const other = group.find((path) => path !== leaf)?.entry.key;
    const message = `${client.where(leaf.entry.key.toString())} has a value, and ${other} needs its place in the mapping.`;
    throw new SalternError("etcd-key-conflict", message, { fix: "Remove or rename one of the two." });
  });
  return Object.fromEntries(children);
}

/** The keys in the folder or, if there are none, the key of that name. A role may cover only one of the two. */
async function folderOrKey(
  client: EtcdClient,
  path: string,
  signal: AbortSignal,
  keysOnly = false,
): Promise<{ entries: Entry[]; lone?: Entry }> {
  let denial: unknown;
  const entries = await client.list(path, signal, { keysOnly }).catch((error) => {
    if (codeOf(error) !== "etcd-denied") throw error;
    denial = error;
    return [];
  });
  if (entries.length > 0) return { entries };
  const lone = await unlessDenied(client.get(path, signal));
  if (denial && !lone) throw denial;
  return { entries, lone };
}

/** The keys below `path` as nested mappings; a lone key as `{lastName: value}`; `undefined` if there is neither. */
export async function readTree(client: EtcdClient, path: string, signal: AbortSignal): Promise<Mapping | undefined> {
  const { entries, lone } = await folderOrKey(client, path, signal);
  if (entries.length === 0) return lone && { [path.slice(path.lastIndexOf("/") + 1)]: decodeValue(client, lone) };
  const start = Buffer.byteLength(folderOf(path));
  const paths = entries.map((entry) => ({
    names: entry.key.toString("utf8", start).split("/").filter(Boolean),
    entry,
  }));
  return nest(client, paths, 0);
}

/** A folder's own keys with their values, and its folders as `"name/": {}`. A key that is no folder lists itself. */
export async function listFolder(client: EtcdClient, path: string, signal: AbortSignal): Promise<Mapping> {
  const folder = folderOf(path);
  const { entries, lone } = await folderOrKey(client, path, signal, true);
  if (lone) return { [path]: decodeValue(client, lone) };
  const keys = entries.map(({ key }) => key.toString());
  const folderIn = (key: string): string => key.slice(0, key.indexOf("/", folder.length) + 1);
  const own = keys.filter((key) => !folderIn(key));
  const values = (await client.getMany(`list ${folder}`, own, signal)).flatMap((entry) =>
    entry ? [[entry.key.toString(), decodeValue(client, entry)]] : [],
  );
  const folders = keys.map(folderIn).filter(Boolean);
  return Object.fromEntries([...folders.map((name) => [name, {}]), ...values]);
}

/** Resolves to whether anything changed. A TTL always starts afresh, and without one the key stops expiring. */
export async function setValue(
  client: EtcdClient,
  { key, value, ttl }: { key: string; value: unknown; ttl?: number },
  signal: AbortSignal,
): Promise<boolean> {
  const bytes = encodeValue(client.profile, value);
  const isSame = (entry: Entry | undefined): boolean =>
    entry?.value.equals(bytes) === true && (entry.lease !== "0") === Boolean(ttl);
  let before = await client.get(key, signal);
  const changed = !isSame(before);
  if (!changed && !ttl) return false;
  const put = putOp(key, bytes, ttl ? await client.grantLease(ttl, signal) : undefined);
  for (;;) {
    // The comparison keeps an attempt that was given up from landing on top of a later write.
    const compare = [unchangedSince(key, before?.mod_revision ?? "0")];
    const reply = await client.txn(`write ${key}`, { compare, success: [put], failure: [getOp(key)] }, signal);
    if (reply.succeeded) return changed;
    [before] = entriesOf(reply);
  }
}

/** Gives the number of keys removed. A folder goes only with `recurse`, and is never passed off as absent. */
export async function removeKeys(
  client: EtcdClient,
  key: string,
  recurse: boolean,
  signal: AbortSignal,
): Promise<number> {
  const folder = rangeUnder(key);
  const remove = async (...success: IRequestOp[]): Promise<number> => {
    const { responses } = await client.txn(`remove ${key}`, { success }, signal);
    return responses.reduce((sum, reply) => sum + Number(reply.response_delete_range?.deleted ?? 0), 0);
  };
  // A role may cover the folder and not the key of the same name, or the other way round.
  const inFolder = { request_delete_range: folder };
  if (recurse) return (await unlessDenied(remove(deleteOp(key), inFolder))) ?? remove(inFolder);
  if ((await remove(deleteOp(key))) > 0) return 1;
  const count = { success: [{ request_range: { ...folder, count_only: true } }] };
  const counted = await unlessDenied(client.txn(`remove ${key}`, count, signal));
  const kept = Number(counted?.responses[0]?.response_range?.count ?? 0);
  if (kept === 0) return 0;
  throw new SalternError("etcd-is-folder", `${client.where(key)} is a folder of ${kept} key(s). Nothing was removed.`, {
    fix: "Pass --recurse to remove them all.",
  });
}
