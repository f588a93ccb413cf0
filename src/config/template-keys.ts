import { isAbsolute, join } from "node:path";
import { ConfigError } from "../common/errors.js";
import { expandHome } from "../common/files.js";
import { readTextFile } from "./text-file.js";
import { eachScalar, type Node, type Scalar } from "./tree.js";

/** `vm.tier`, `opts['tier']`, `vm.get("tier")` or `'tier' in vm`. */
const KEY_READ =
  /\b(?:vm|_*opts_*)(?:(?:\.get\(|\[)\s*["']([^"']+)|\.(\w+))|["']([^"'\s]+)["'] +(?:not +)?in +(?:vm|opts)\b/g;

/** The keys that the user's own deploy scripts, user data and maps read. Such a key is no misspelt setting. */
export class TemplateKeys {
  readonly #keys = new Set<string>();
  readonly #files = new Set<string>();
  readonly #dir: string;
  readonly #scriptFolders: string[];
  /** Looked through only once a key is unknown. */
  #unread: Node[];

  constructor(dir: string, scriptFolders: string[], settings: Node[]) {
    this.#dir = dir;
    this.#scriptFolders = scriptFolders;
    this.#unread = settings;
  }

  has(key: string): boolean {
    for (const settings of this.#unread.splice(0)) eachScalar(settings, (node, name) => this.#scan(node, name));
    return this.#keys.has(key);
  }

  addSettings(settings: Node): void {
    this.#unread.push(settings);
  }

  addTemplate(source: string): void {
    for (const [, item, attribute, member] of source.matchAll(KEY_READ))
      this.#keys.add(item ?? attribute ?? member ?? "");
  }

  #scan(node: Scalar, name: string): void {
    if (name === "userdata") this.addTemplate(node.text);
    else if (name === "script" || name === "userdata_file") {
      const path = expandHome(node.text);
      const folders = name === "script" ? this.#scriptFolders : [".", join(node.at?.file ?? ".", ".."), this.#dir];
      const files = isAbsolute(path) ? [path] : folders.map((folder) => join(folder, path));
      for (const file of files.flatMap((one) => [one, `${one}.sh`])) this.#addFile(file);
    }
  }

  #addFile(file: string): void {
    if (this.#files.has(file)) return;
    this.#files.add(file);
    try {
      this.addTemplate(readTextFile(file) ?? "");
    } catch (error) {
      // A machine that uses the file is refused for it by the checks before a run.
      if (!(error instanceof ConfigError)) throw error;
    }
  }
}
