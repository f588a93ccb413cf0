// Works out which pillar files are a masterless host's own, so that it is sent no other host's secrets.

import { readFileSync } from "node:fs";
import { posix, sep } from "node:path";
import { isMapping, type Mapping } from "../../common/data.js";
import { ConfigError } from "../../common/errors.js";
import { globMatcher } from "../../common/glob.js";
import type { Problem } from "../../common/problem.js";
import type { MachineSpec } from "../../config/config.js";
import { renderTemplate } from "../../config/jinja/render.js";
import { parseSaltYaml } from "../../config/salt-yaml.js";
import { minionIdOf } from "../intent.js";
import { readTree, type Tree } from "./local-tree.js";
import { matchesTarget } from "./pillar-targets.js";
import { type Root, rootsOf, treesDir } from "./roots.js";

interface PillarFile {
  environment: string;
  /** From the root of its environment. */
  path: string;
  localFile: string;
  /** Its path in the host's tree. */
  copy: string;
}

const JINJA_TAG = /\{\{.*?\}\}|\{%.*?%\}/gs;
const JINJA_IMPORT =
  /^\{%[-+]?\s*(?:import(?:_\w+)?|from|include|extends)\s+(.+?)(?:\s+(?:as|import|ignore|with|without)\s.*|\s*[-+]?%\})$/s;
const GRAIN_LOOKUP = /\bgrains(?:\.get\(\s*['"]([^'"]+)['"]|\[['"]([^'"]+)['"]\]|\.(\w+))/g;
/** From `include:` to the next key at the margin. */
const INCLUDE_BLOCK = /^['"]?include['"]?\s*:.*(?:\r?\n(?:[\s#{-].*)?$)*/m;

function knownGrains(spec: MachineSpec): Mapping {
  const { minion, grains, enable_cloud_grains } = spec.settings;
  const { alias, driver } = spec.provider;
  const cloud = { driver, provider: `${alias}:${driver}`, profile: spec.profile ?? null };
  const own = { ...(isMapping(minion.grains) && minion.grains), ...grains };
  return { id: minionIdOf(spec), ...own, ...(enable_cloud_grains && { "salt-cloud": cloud }) };
}

/** How many of Jinja's `if` and `for` blocks are open at the end of `text`. */
function openBlocks(text: string): number {
  const tags = [...text.matchAll(/\{%[-+]?\s*(end)?(?:if|for)\b/g)];
  return tags.reduce((open, [, end]) => open + (end ? -1 : 1), 0);
}

function slsName({ path }: PillarFile): string {
  return path.replace(/(\/init)?\.sls$/, "").replaceAll("/", ".");
}

/** Follows the top files, and the includes and imports of what they give this machine. */
class OwnPillar {
  readonly given = new Set<PillarFile>();
  readonly #spec: MachineSpec;
  readonly #roots: Root[];
  readonly #grains: Mapping;
  readonly #files: PillarFile[];
  /** The SLS files whose includes have been followed. */
  readonly #followed = new Set<PillarFile>();

  constructor(spec: MachineSpec, roots: Root[], tree: Tree) {
    this.#spec = spec;
    this.#roots = roots;
    this.#grains = knownGrains(spec);
    this.#files = roots.flatMap(({ environment, copy: root }) =>
      [...tree.files].flatMap(([copy, file]) =>
        copy.startsWith(`${root}/`) && "localFile" in file
          ? { environment, path: copy.slice(root.length + 1), localFile: file.localFile, copy }
          : [],
      ),
    );
  }

  find(): void {
    const { pillarenv, state_top = "top.sls", ext_pillar } = this.#spec.settings.minion;
    if (JSON.stringify(ext_pillar ?? "").includes(posix.join(treesDir(this.#spec), "current/pillar_roots")))
      throw this.#unknown(undefined, "its ext_pillar reads from the copies of pillar_roots");
    const isUsed = (environment: string): boolean => !pillarenv || [pillarenv, "__env__"].includes(environment);
    const tops = new Set(
      this.#roots.flatMap(({ environment }) => (isUsed(environment) && this.#file(environment, `${state_top}`)) || []),
    );
    const undecided: { top: PillarFile; target: string; files: PillarFile[] }[] = [];
    for (const top of tops) {
      this.#giveImports(top);
      const { include = [], ...environments } = this.#data(top, this.#text(top));
      for (const name of [include].flat()) for (const more of this.#sls(top.environment, `${name}`)) tops.add(more);
      for (const [environment, targets] of Object.entries(environments)) {
        for (const [target, entry] of Object.entries(isMapping(targets) && isUsed(environment) ? targets : {})) {
          const items: unknown[] = [entry].flat();
          const type = items.findLast((item): item is Mapping => isMapping(item) && "match" in item)?.match;
          const match = matchesTarget(target, String(type ?? "compound"), this.#grains);
          const files = items.flatMap((name) => (typeof name === "string" ? this.#sls(environment, name) : []));
          if (match) for (const file of files) this.#giveSls(file);
          if (match === undefined) undecided.push({ top, target, files });
        }
      }
    }
    const open = undecided.find(({ files }) => files.some((file) => !this.given.has(file)));
    if (open) throw this.#unknown(open.top, `its settings do not say whether it matches "${open.target}"`);
  }

  #in(environment: string): PillarFile[] {
    const name = this.#roots.some((root) => root.environment === environment) ? environment : "__env__";
    return this.#files.filter((file) => file.environment === name);
  }

  /** Of two roots that hold a path, the first wins. */
  #file(environment: string, path: string): PillarFile | undefined {
    return this.#in(environment).find((file) => file.path === posix.normalize(path.replace(/^salt:\/\//, "")));
  }

  #sls(environment: string, glob: string): PillarFile[] {
    const matches = globMatcher(glob.replaceAll("/", "."));
    const found = this.#in(environment).filter((file) => file.path.endsWith(".sls") && matches(slsName(file)));
    return found.filter((file) => file === this.#file(environment, file.path));
  }

  #text({ localFile }: PillarFile): string {
    return readFileSync(localFile, "utf8").replace(/\{#.*?#\}/gs, "");
  }

  #giveSls(file: PillarFile): void {
    if (this.#followed.has(file)) return;
    this.#followed.add(file);
    this.#giveImports(file);
    const text = this.#text(file);
    const block = INCLUDE_BLOCK.exec(text);
    if (!block && !/['"{]\s*include['"]?\s*(:|\])/.test(text.replace(JINJA_TAG, ""))) return;
    // The rest of the file may need the host to render it, so a block that stands by itself is read by itself.
    const standsAlone = block && !/\{[{%]/.test(block[0]) && openBlocks(text.slice(0, block.index)) === 0;
    const { include = [] } = this.#data(file, standsAlone ? block[0] : text);
    for (const entry of [include].flat()) {
      const name = String(isMapping(entry) ? Object.keys(entry)[0] : entry);
      // For a name with a leading dot, Salt takes both the neighbour and the SLS at the root.
      const names = [name.replace(/^\.+/, ""), ...(name.startsWith(".") ? [posix.dirname(file.path) + name] : [])];
      for (const included of names.flatMap((one) => this.#sls(file.environment, one))) this.#giveSls(included);
    }
  }

  #giveImports(file: PillarFile): void {
    if (this.given.has(file)) return;
    this.given.add(file);
    const text = this.#text(file);
    for (const { 0: tag, index } of text.matchAll(JINJA_TAG)) {
      const expression = JINJA_IMPORT.exec(tag)?.[1] ?? /['"]salt:\/\/.*?['"]/.exec(tag)?.[0];
      if (expression === undefined) continue;
      const path = this.#render(file, `{{ ${expression} }}`);
      const imported = this.#file(
        file.environment,
        /^\.\.?\//.test(path) ? `${posix.dirname(file.path)}/${path}` : path,
      );
      if (imported && !this.given.has(imported) && openBlocks(text.slice(0, index)) > 0)
        throw this.#unknown(file, `it reads ${path} only under a condition`);
      if (imported) this.#giveImports(imported);
    }
  }

  #render(file: PillarFile, template: string): string {
    const text = template
      .replace(/salt(?:\[['"]grains\.get['"]\]|\.grains\.get)\(/g, "grains.get(")
      .replace(/\bopts(?:\.id\b|\[['"]id['"]\])/g, JSON.stringify(minionIdOf(this.#spec)));
    for (const [tag] of text.matchAll(JINJA_TAG)) {
      const isKnown = (found: string, ...names: unknown[]): string =>
        names.slice(0, 3).some((name) => typeof name === "string" && name in this.#grains) ? "" : found;
      const rest = tag.replace(GRAIN_LOOKUP, isKnown).replace(/'[^']*'|"[^"]*"/g, "");
      if (/\b(grains|salt|opts|pillar)\b/.test(rest)) throw this.#unknown(file, `only the host can render ${tag}`);
    }
    const tpldir = posix.dirname(file.path);
    const slspath = tpldir === "." ? "" : tpldir;
    const context = { grains: this.#grains, saltenv: file.environment, sls: slsName(file), tpldir, slspath };
    const searchPath = this.#roots.flatMap((root) => (root.environment === file.environment ? root.folder : []));
    return this.#reading(file, () => renderTemplate(text, { file: file.localFile, context, searchPath }).text);
  }

  #data(file: PillarFile, text: string): Mapping {
    if (/^#!(?!\s*((jinja|yaml|json|gpg)\s*(\||$)\s*)+)/.test(text.split("\n")[0] ?? ""))
      throw this.#unknown(file, "it is not Jinja and YAML");
    const rendered = this.#render(file, text);
    const data = this.#reading(file, () => parseSaltYaml(rendered, file.localFile));
    return isMapping(data) ? data : {};
  }

  #reading<T>(file: PillarFile, read: () => T): T {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      throw this.#unknown(file, `it cannot be read here (${error.problems[0]?.message.replace(/\.$/, "")})`);
    }
  }

  #unknown(file: PillarFile | undefined, why: string): ConfigError {
    return new ConfigError({
      code: "pillar-not-separable",
      at: file ? { file: file.localFile } : this.#spec.positionOf("pillar_roots"),
      message: `Cannot tell which pillar files are for ${this.#spec.name}: ${why}.`,
      fix: "Go by the id, or by grains that its settings give. If it may read every host's pillar, set send_all_pillar: true.",
    });
  }
}

/** Takes other hosts' pillar out of the tree. Throws a `ConfigError` if it cannot tell which that is. */
export function withholdOthersPillar(spec: MachineSpec, tree: Tree): void {
  const roots = rootsOf(spec).filter(({ setting }) => setting === "pillar_roots");
  if (roots.length === 0 || spec.settings.send_all_pillar) return;
  const own = new OwnPillar(spec, roots, tree);
  own.find();
  const given = new Set([...own.given].map(({ copy }) => copy));
  // A pillar folder may also lie inside one of file_roots.
  const nested = roots.filter(({ folder }) => rootsOf(spec).some((outer) => folder.startsWith(outer.folder + sep)));
  for (const [copy, file] of tree.files) {
    const isNested = "localFile" in file && nested.some(({ folder }) => file.localFile.startsWith(folder + sep));
    if ((copy.startsWith("pillar_roots/") || isNested) && !given.has(copy)) tree.files.delete(copy);
  }
  const emptied = rootsOf(spec).filter(
    ({ copy }) => ![...tree.files.keys()].some((path) => path.startsWith(`${copy}/`)),
  );
  const kept = tree.emptyFolders.filter((folder) => !folder.startsWith("pillar_roots/"));
  tree.emptyFolders = [...new Set([...kept, ...emptied.map(({ copy }) => copy)])];
}

/** What would keep `withholdOthersPillar` from working, found before anything is made. */
export async function ownPillarProblems(spec: MachineSpec): Promise<readonly Problem[]> {
  const roots = spec.settings.send_all_pillar ? [] : rootsOf(spec).filter(({ setting }) => setting === "pillar_roots");
  try {
    withholdOthersPillar(spec, await readTree(roots, new AbortController().signal));
    return [];
  } catch (error) {
    if (error instanceof ConfigError) return error.problems;
    throw error;
  }
}
