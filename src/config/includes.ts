import { existsSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import { expandHome } from "../common/files.js";
import { formatPosition } from "../common/problem.js";
import type { Layer } from "./config.js";
import { glob } from "./glob.js";
import { LIMITS, pastLimit } from "./limits.js";
import type { Problems } from "./problems.js";
import { parseTable } from "./salt-yaml.js";
import { readTextFile } from "./text-file.js";
import { itemsOf, merge, type Node, nodeAt, remember, scalar, type Table, table, without } from "./tree.js";

/** Reads one kind of configuration file with all that it includes. A file that cannot be read adds to `problems`. */
export class IncludeReader {
  readonly #layer: Layer;
  readonly #problems: Problems;
  /** A file that many others include is read once. */
  readonly #read = new Map<string, Table>();
  readonly #open: string[] = [];

  constructor(layer: Layer, problems: Problems) {
    this.#layer = layer;
    this.#problems = problems;
  }

  /** `file`, then what `defaultInclude` finds in `folder`, then what `file` includes. None of them need exist. */
  read(file: string, defaultInclude: string, folder = dirname(file)): Table {
    const own = this.#parse(file);
    if (existsSync(file)) this.#open.push(realpathSync(file));
    const usual = nodeAt(own, "default_include") ?? scalar(defaultInclude, { at: undefined, layer: this.#layer });
    const withUsual = this.#replace(own, this.#matching(usual, folder, false));
    const all = this.#replace(withUsual, this.#matching(nodeAt(own, "include"), dirname(file), true));
    return without(all, "include", "default_include", "conf_file");
  }

  #parse(file: string): Table {
    const source = { file, layer: this.#layer };
    const parsed = this.#problems.attempt(() => parseTable(readTextFile(file) ?? "", source));
    return parsed ?? table([], { at: { file }, layer: this.#layer });
  }

  #matching(patterns: Node | undefined, folder: string, expected: boolean): Table {
    let merged = table([], { at: undefined, layer: this.#layer });
    for (const pattern of itemsOf(patterns)) {
      const { at } = pattern;
      if (pattern.kind !== "scalar") {
        const message = "include must be a file name or pattern, or a list of them.";
        this.#problems.add({ code: "wrong-type", at, message, fix: "Write `include: [more/*.conf]`." });
        continue;
      }
      const files = this.#problems.attempt(() => glob(expandHome(pattern.text), folder));
      if (files?.length === 0 && expected) {
        const message = `include "${pattern.text}" matches no file.`;
        this.#problems.warn({ code: "empty-include", at, message, fix: "Correct it, or remove it." });
      }
      for (const file of files ?? []) {
        const included = this.#included(file, pattern);
        if (included) merged = merge(merged, included, "join");
      }
    }
    return merged;
  }

  #included(file: string, { at }: Node): Table | undefined {
    if (!existsSync(file)) {
      const message = "This is a link to a file that is not there.";
      this.#problems.add({ code: "missing-file", at: { file }, message, fix: "Repair the link, or remove it." });
      return undefined;
    }
    const real = realpathSync(file);
    if (this.#open.includes(real)) {
      const loop = [...this.#open.slice(this.#open.indexOf(real)), real].join(" -> ");
      const message = `include goes round in a loop: ${loop}.`;
      this.#problems.add({ code: "include-loop", at: at ?? { file }, message, fix: "Remove one of these includes." });
      return undefined;
    }
    if (this.#open.length > LIMITS.nesting) {
      throw pastLimit(at ?? { file }, LIMITS.nesting, "includes inside one another", "Include the files side by side.");
    }
    return remember(this.#read, real, () => {
      const own = this.#parse(file);
      this.#open.push(real);
      const included = this.#matching(nodeAt(own, "include"), dirname(file), true);
      this.#open.pop();
      return this.#replace(without(own, "include"), included);
    });
  }

  /** Salt's rule: what is included replaces a top-level key whole. That can lose much, so it is said. */
  #replace(own: Table, included: Table): Table {
    for (const [name, { key }] of included.entries) {
      const old = own.entries.get(name);
      if (old?.value.kind !== "table" || !key.at || this.#layer === "master") continue;
      this.#problems.warn({
        code: "replaced-by-include",
        at: old.key.at,
        message: `"${name}" is ignored here, since ${formatPosition(key.at)} replaces the whole of it.`,
        fix: "Keep it in one place.",
      });
    }
    return { ...own, entries: new Map([...own.entries, ...included.entries]) };
  }
}
