// The one state folder of root and the master's user: making it, and bringing in what each had before.
import {
  chmodSync,
  existsSync,
  lchownSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  statSync,
} from "node:fs";
import { dirname, join, relative } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { ConfigError, SalternError } from "../../common/errors.js";
import { pathSegment, writeAtomic } from "../../common/files.js";
import { newJid } from "../../common/jid.js";
import { SHARED_WITH_ROOT } from "../../common/private-files.js";
import type { Config } from "../../config/config.js";
import { FileStore } from "../../store/file-store.js";
import { openStore } from "../../store/open.js";
import type { MachineRecord } from "../../store/record.js";
import type { Lock, Store } from "../../store/store.js";

export interface Change {
  description: string;
  apply(): Promise<void>;
}

export interface User {
  name: string;
  uid: number;
  gid: number;
  home: string;
}

/** What saltern keeps in a state folder. `state_dir` may name a folder that holds other things too. */
const CONTENTS = ["records", "locks", "host-keys", "jobs", "logs", "keys", "providers", "cache"];
const COPIED_WHOLE = ["host-keys", "jobs", "logs"];

function refuse(code: string, message: string, fix: string): never {
  throw new ConfigError({ code, message, fix });
}

/** `path` and all that is under it. Links are not followed. */
function tree(path: string): string[] {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return [];
  return [path, ...(stats.isDirectory() ? readdirSync(path).flatMap((name) => tree(join(path, name))) : [])];
}

function closedAncestor(path: string, { uid, gid }: Pick<User, "uid" | "gid">): string | undefined {
  const parent = dirname(path);
  if (uid === 0 || parent === path) return undefined;
  const stats = statSync(parent, { throwIfNoEntry: false });
  const isOpen = !stats || stats.mode & (stats.uid === uid ? 0o100 : stats.gid === gid ? 0o010 : 0o001);
  return isOpen ? closedAncestor(parent, { uid, gid }) : parent;
}

export function planSharing(stateDir: string, user: User): Change[] {
  const { name, uid, gid } = user;
  const closed = closedAncestor(stateDir, user);
  if (closed) {
    const fix = "Move the folder, for instance to /var/lib/saltern, and set state_dir to that.";
    refuse(
      "master-user-cannot-run",
      `${name} cannot reach the state folder ${stateDir}, since ${closed} is closed.`,
      fix,
    );
  }
  const exists = existsSync(stateDir);
  const other = exists && readdirSync(stateDir).find((entry) => !CONTENTS.includes(entry) && entry !== "lost+found");
  if (other) {
    const message = `The state folder ${stateDir} also holds ${other}, which is not saltern's to give to ${name}.`;
    refuse("state-folder-shared", message, "Give state_dir a folder of its own.");
  }
  const notShared = (): string[] =>
    tree(realpathSync(stateDir)).filter((path) => {
      const stats = lstatSync(path);
      const isOurFolder = stats.isDirectory() && !relative(realpathSync(stateDir), path).startsWith("providers/");
      return stats.uid !== uid || (isOurFolder && (stats.mode & 0o7777) !== SHARED_WITH_ROOT);
    });
  if (exists && notShared().length === 0) return [];
  const apply = async (): Promise<void> => {
    mkdirSync(stateDir, { recursive: true });
    for (const path of notShared()) {
      lchownSync(path, uid, gid);
      if (lstatSync(path).isDirectory()) chmodSync(path, SHARED_WITH_ROOT);
    }
  };
  const users = uid === 0 ? "root" : `${name} and root`;
  return [{ description: `${exists ? "Keep" : "Make"} the state folder ${stateDir}, for ${users} alone.`, apply }];
}

/** A state folder may serve several configurations. A record that names no project is told by its provider. */
function isOfConfig(config: Config, record: MachineRecord): boolean {
  if (record.project !== undefined) return record.project === (config.run.project ?? realpathSync(config.dir));
  return config.providerNames().some(({ alias }) => alias === record.provider) || record.provider === "saltify";
}

async function locked(
  store: Store,
  name: string,
  signal: AbortSignal,
  work: (lock: Lock) => Promise<void>,
): Promise<void> {
  const lock = await store.tryLock(name, newJid(), signal);
  if ("heldBy" in lock) {
    throw new SalternError("import-conflict", `"${name}" is in use by ${lock.heldBy}.`, {
      fix: "Run this again once that has ended.",
    });
  }
  await work(lock).finally(() => lock.release());
}

/** The record as it is to be in `stateDir`, where the login key that saltern made for it will lie. */
function relocated(record: MachineRecord, source: string, stateDir: string): MachineRecord {
  const keyFile = record.login?.keyFile;
  if (!keyFile?.startsWith(join(source, "keys/"))) return record;
  return { ...record, login: { ...record.login, keyFile: join(stateDir, relative(source, keyFile)) } };
}

async function copyFiles(paths: string[], source: string, stateDir: string): Promise<void> {
  for (const path of paths.filter((one) => lstatSync(one).isFile())) {
    const copy = join(stateDir, relative(source, path));
    if (!existsSync(copy)) await writeAtomic(copy, readFileSync(path));
  }
}

/** Copies this configuration's records and login keys, and the host keys, jobs and logs. It overwrites nothing. */
export async function planImport(
  config: Config,
  sources: string[],
  stateDir: string,
  signal: AbortSignal,
): Promise<Change[]> {
  const inEtcd = Boolean(config.run.state_store);
  const openAt = (state_dir: string) =>
    openStore({ opts: config.opts, positionOf: config.positionOf, run: { ...config.run, state_dir } });
  const keyOf = ({ provider, driver, name }: MachineRecord): string => `${name} (${provider}:${driver})`;
  const planned = new Map((await new FileStore(stateDir).list()).records.map((record) => [keyOf(record), record]));
  const changes: Change[] = [];
  for (const source of sources) {
    const store = await openAt(source);
    const { records: all, damaged } = await store.list(signal).finally(() => store.close());
    if (damaged[0]) refuse("record-damaged", damaged[0].message, "Then run this again.");
    const records = all.filter((record) => isOfConfig(config, record));
    for (const record of inEtcd ? [] : records) {
      const [key, moved] = [keyOf(record), relocated(record, source, stateDir)];
      if (record.driver === "sandbox") {
        refuse(
          "import-conflict",
          `${key} lives in ${source}, and cannot be moved.`,
          "Destroy the sandbox's machines first.",
        );
      }
      if (planned.has(key) && !isDeepStrictEqual(planned.get(key), moved)) {
        const message = `There are two different records of ${key}, and one of them is in ${source}.`;
        refuse(
          "import-conflict",
          message,
          `Drop the outdated one with saltern forget ${record.name}, as the user who owns it.`,
        );
      }
      planned.set(key, moved);
    }
    const apply = async (): Promise<void> => {
      const [from, to] = await Promise.all([openAt(source), openAt(stateDir)]);
      const ownFiles = (folder: string, start: string): string[] =>
        tree(join(source, folder)).filter((path) => path.startsWith(join(source, folder, start)));
      try {
        for (const listed of records) {
          await locked(from, listed.name, signal, async (lock) => {
            const record = await from.get(listed, signal);
            if (!record) return;
            await copyFiles(ownFiles("keys", pathSegment(record.token)), source, stateDir);
            const moved = relocated(record, source, stateDir);
            // In etcd, the record stays where it is.
            await (inEtcd ? lock.save(moved) : locked(to, record.name, signal, (there) => there.save(moved)));
          });
        }
      } finally {
        await Promise.all([from.close(), to.close()]);
      }
      const ofDrivers = config.providerNames().filter(({ driver }) => driver !== "sandbox");
      const folders = [
        ...COPIED_WHOLE,
        ...ofDrivers.map(({ alias, driver }) => `providers/${pathSegment(`${alias}.${driver}`)}`),
      ];
      await copyFiles(
        folders.flatMap((folder) => tree(join(source, folder))),
        source,
        stateDir,
      );
    };
    const machines = records.map(({ name }) => name).join(", ") || "no machine";
    changes.push({
      description: `Copy from ${source} the jobs, logs and host keys, and the records of ${machines}, with any login keys that saltern made.`,
      apply,
    });
  }
  return changes;
}
