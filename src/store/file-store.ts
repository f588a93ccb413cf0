import { join } from "node:path";
import pLimit from "p-limit";
import type { HostKeyMemory } from "../ssh/host.js";
import { jsonFilesIn, namesIn, readState, readStored, removeState, writeState } from "./disk.js";
import { releaseFileLock, takeFileLock } from "./file-lock.js";
import { HOST_KEYS, hostKeysText, parseRecord, parseRecords, recordText, type StoredRecord } from "./formats.js";
import { lockLost, newHolder } from "./holder.js";
import { recordPath, segmentOf } from "./names.js";
import type { MachineRecord, RecordKey } from "./record.js";
import type { Lock, Store } from "./store.js";

class FileHostKeys implements HostKeyMemory {
  readonly #folder: string;

  constructor(folder: string) {
    this.#folder = folder;
  }

  async get(identity: string): Promise<string[]> {
    return this.read(segmentOf(identity))?.keys ?? [];
  }

  set(identity: string, keys: string[]): Promise<void> {
    return writeState(this.#file(segmentOf(identity)), hostKeysText(identity, keys));
  }

  remove(identity: string): Promise<void> {
    return removeState(this.#file(segmentOf(identity)));
  }

  segments(): string[] {
    return jsonFilesIn(this.#folder);
  }

  #file(segment: string): string {
    return join(this.#folder, `${segment}.json`);
  }

  read(segment: string): { identity: string; keys: string[] } | undefined {
    return readStored(HOST_KEYS, this.#file(segment));
  }
}

/** Records, locks and host keys in a folder, which is made at the first write. */
export class FileStore implements Store {
  readonly label: string;
  readonly hostKeys: FileHostKeys;
  readonly #held = new Set<Lock>();

  constructor(folder: string) {
    this.label = folder;
    this.hostKeys = new FileHostKeys(join(folder, "host-keys"));
  }

  async get(key: RecordKey): Promise<MachineRecord | undefined> {
    const stored = this.#read(recordPath(key));
    return stored && parseRecord(stored);
  }

  async list(): ReturnType<Store["list"]> {
    return parseRecords(this.#readAll());
  }

  async tryLock(name: string, jid: string, signal: AbortSignal): Promise<Lock | { heldBy: string }> {
    signal.throwIfAborted();
    const taken = await takeFileLock(join(this.label, "locks", segmentOf(name)), newHolder(name, jid));
    if ("heldBy" in taken) return taken;
    const lock = this.#lockAt(taken.file, name);
    this.#held.add(lock);
    return lock;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#held].map((lock) => lock.release()));
  }

  #file(path: string): string {
    return join(this.label, "records", `${path}.json`);
  }

  #read(path: string): StoredRecord | undefined {
    const where = this.#file(path);
    const text = readState(where);
    return text === undefined ? undefined : { path, where, text };
  }

  *#readAll(): Generator<StoredRecord> {
    const root = join(this.label, "records");
    for (const provider of namesIn(root, "folders")) {
      for (const driver of namesIn(join(root, provider), "folders")) {
        for (const name of jsonFilesIn(join(root, provider, driver))) {
          const stored = this.#read(`${provider}/${driver}/${name}`);
          if (stored) yield stored;
        }
      }
    }
  }

  #lockAt(file: string, name: string): Lock {
    const lost = new AbortController();
    const inTurn = pLimit(1);
    const confirm = async (): Promise<void> => {
      if (readState(file) !== undefined) return;
      lost.abort(lockLost(name, this.#held.has(lock) ? `${file} was removed` : "it was released"));
      throw lost.signal.reason;
    };
    const replace = (key: RecordKey, text: string | undefined): Promise<void> =>
      inTurn(async () => {
        await confirm();
        // Reading throws for a record that must be kept as it is.
        const isNew = (await this.get(key)) === undefined;
        const path = this.#file(recordPath(key));
        await (text === undefined ? removeState(path) : writeState(path, text, isNew));
      });
    const lock: Lock = {
      lost: lost.signal,
      confirm,
      save: async (record) => replace(record, recordText(record)),
      remove: (key) => replace(key, undefined),
      release: () => inTurn(() => (this.#held.delete(lock) ? releaseFileLock(file) : undefined)),
    };
    return lock;
  }
}
