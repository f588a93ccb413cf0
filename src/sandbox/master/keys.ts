import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Mapping } from "../../common/data.js";
import { codeOf } from "../../common/errors.js";
import { globMatcher } from "../../common/glob.js";
import type { Options } from "../options.js";

export const KEY_LISTS = ["minions", "minions_pre", "minions_rejected", "minions_denied"] as const;
export type KeyList = (typeof KEY_LISTS)[number];

/** The file that asks a running master for a new session key. */
export function rotationFile(options: Options): string {
  return join(options.cachedir, ".dfn");
}

export function requestRotation(options: Options): void {
  if (options.rotate_aes_key === false) return;
  mkdirSync(options.cachedir, { recursive: true });
  writeFileSync(rotationFile(options), "");
}

/** A master's `pki_dir`: a folder for each list, and in it a file for each minion id. */
export class KeyDirectory {
  readonly #dir: string;

  constructor(pkiDir: string) {
    this.#dir = pkiDir;
  }

  create(): void {
    mkdirSync(this.#dir, { recursive: true, mode: 0o700 });
    for (const list of [...KEY_LISTS, "minions_autosign"]) mkdirSync(join(this.#dir, list), { recursive: true });
  }

  ids(list: KeyList): string[] {
    const folder = join(this.#dir, list);
    return (existsSync(folder) ? readdirSync(folder) : []).filter((id) => !id.startsWith(".")).sort();
  }

  /** `globs` is one glob, or several with commas between. */
  matching(lists: readonly KeyList[], globs: string): [KeyList, string][] {
    const matches = (id: string): boolean => globs.split(",").some((glob) => globMatcher(glob)(id));
    return lists.flatMap((list) =>
      this.ids(list)
        .filter(matches)
        .map((id): [KeyList, string] => [list, id]),
    );
  }

  describe(globs: string, show: (publicKey: string) => string): Mapping {
    const described: Record<string, Mapping> = {};
    for (const [list, id] of this.matching(KEY_LISTS, globs)) {
      described[list] = { ...described[list], [id]: show(this.read(list, id) ?? "") };
    }
    return described;
  }

  read(list: KeyList, id: string): string | undefined {
    try {
      return readFileSync(this.#file(list, id), "utf8");
    } catch (error) {
      if (codeOf(error) === "ENOENT") return undefined;
      throw error;
    }
  }

  write(list: KeyList, id: string, publicKey: string): void {
    writeFileSync(this.#file(list, id), publicKey);
  }

  move(id: string, from: KeyList, to: KeyList): void {
    renameSync(this.#file(from, id), this.#file(to, id));
  }

  remove(list: KeyList, id: string): void {
    rmSync(this.#file(list, id), { force: true });
  }

  isAccepted(id: string, publicKey: string): boolean {
    // From the 3008 line on, a pending key hides an accepted one.
    return this.read("minions_pre", id) === undefined && this.read("minions", id)?.trim() === publicKey.trim();
  }

  /** Files a key that a minion offers as Salt does, and gives the `act` of the `salt/auth` event. */
  admit(id: string, publicKey: string, autoAccept: boolean): "accept" | "pend" | "denied" | "reject" {
    if (this.read("minions_rejected", id) !== undefined) return "reject";
    if (this.isAccepted(id, publicKey)) return "accept";
    if (this.read("minions", id) !== undefined || (this.read("minions_pre", id) ?? publicKey) !== publicKey) {
      this.write("minions_denied", id, publicKey);
      return "denied";
    }
    this.write("minions_pre", id, publicKey);
    if (autoAccept) this.move(id, "minions_pre", "minions");
    return autoAccept ? "accept" : "pend";
  }

  #file(list: KeyList, id: string): string {
    if (/^\.{0,2}$|[/\\\0]/.test(id)) throw new Error(`Invalid minion id: ${JSON.stringify(id)}`);
    return join(this.#dir, list, id);
  }
}
