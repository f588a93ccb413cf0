// A masterless host's copy of its roots. A new tree is built beside the old, and one rename of a link puts it in use.
import { randomBytes } from "node:crypto";
import { posix } from "node:path";
import { SalternError } from "../../common/errors.js";
import { tailOf } from "../../common/lines.js";
import type { Upload } from "../../ssh/host.js";
import { sh } from "../../ssh/quote.js";
import { layoutOf, rootsFiles } from "../layout.js";
import { asRoot } from "../shell.js";
import type { SaltHost } from "./context.js";
import { privateFile, type Tree, type TreeFile } from "./local-tree.js";
import { treesDir } from "./roots.js";

/** The minion settings that go with a tree. `minion.d` has a link to it, so both change at once. */
export const TREE_CONFIG = "minion.conf";
/** Holds what hashes of content do not show, so that a change of mode or of an empty folder counts too. */
const LAYOUT = "layout.json";
const PATHS_PER_COMMAND = 100;

export interface HostTree {
  /** Empty if the host has none yet. */
  name: string;
  /** Whether Salt's configuration includes `TREE_CONFIG`. */
  linked: boolean;
  hashes: Map<string, string>;
  /** The first line of the file that `listTree` was asked to read. */
  note: string;
}

export interface TreeChanges {
  sent: number;
  removed: number;
  unchanged: number;
}

const HASH_FILES = `
if command -v sha256sum >/dev/null; then set -- sha256sum
elif command -v shasum >/dev/null; then set -- shasum -a 256
else echo "It has neither sha256sum nor shasum." >&2; exit 1
fi
[ -z "$name" ] || { cd "$name" && find . -type f -exec "$@" {} +; }`;

function configLink({ spec }: SaltHost): string {
  return rootsFiles(layoutOf(spec))[1];
}

/** A line of sha256sum starts with a backslash if the name in it has escapes. */
function parseHashes(lines: string[]): Map<string, string> {
  const hashes = new Map<string, string>();
  for (const line of lines) {
    const [, escaped, hash, path] = /^(\\?)([\da-f]{64}) [ *]\.\/(.+)$/s.exec(line) ?? [];
    if (!hash || !path) continue;
    const restore = (_: string, letter: string): string => ({ n: "\n", r: "\r" })[letter] ?? letter;
    hashes.set(escaped ? path.replace(/\\(.)/g, restore) : path, hash);
  }
  return hashes;
}

/** The host hashes its own files, so one that was changed or lost there is seen as well. */
export async function listTree(target: SaltHost, noteFile: string): Promise<HostTree> {
  const dir = treesDir(target.spec);
  const script = sh`name='' linked='' note=''
[ ! -d ${dir}/current ] || { cd ${dir} && name=$(readlink current); }
[ ! -h ${configLink(target)} ] || linked=yes
[ ! -f ${noteFile} ] || read -r note <${noteFile}
printf '%s\n' "$name" "$linked" "$note"`;
  const host = await target.host();
  const { code, stdout, stderr } = await host.run(script + HASH_FILES, asRoot(target, "the list of the host's roots"));
  if (code !== 0) {
    throw new SalternError("sync-failed", `Could not list the files in ${dir} on ${host.label}.`, {
      output: tailOf(stderr),
    });
  }
  const [name = "", linked, note = "", ...lines] = stdout.split("\n");
  return { name, linked: linked === "yes", note, hashes: parseHashes(lines) };
}

function forPaths(command: string, paths: string[]): string[] {
  const lines: string[] = [];
  for (let start = 0; start < paths.length; start += PATHS_PER_COMMAND) {
    const some = paths.slice(start, start + PATHS_PER_COMMAND).map((path) => `./${path}`);
    lines.push(`${command} ${sh`${some}`}`);
  }
  return lines;
}

/** Shell text that fails at the first command that does, and leaves the upload's own shell as it was. */
function strictly(lines: string[]): string {
  return `(\n${lines.map((line) => `${line} || exit`).join("\n")}\n) || exit`;
}

function stage(dir: string, name: string, old: HostTree, stale: string[]): string {
  const copy = [
    sh`cp -pR ${old.name}/. ${name}`,
    // A tree is deleted only once it is out of use, so if it is still in use the copy is whole.
    sh`{ [ "$(readlink current)" = ${old.name} ] || ! echo "Another run changed the roots meanwhile." >&2; }`,
  ];
  return strictly([
    sh`mkdir -p ${dir} && chmod 700 ${dir} && cd ${dir}`,
    sh`echo $$ >${name}.pid && mkdir ${name}`,
    ...(old.name ? copy : []),
    sh`cd ${name}`,
    ...forPaths("rm -f", stale),
    "find . -mindepth 1 -type d -empty -delete",
  ]);
}

/** Spares the tree in use, and one that a live process is still building. */
const SWEEP = `for tree in tree-*.pid; do
  tree=\${tree%.pid}
  if kill -0 "$(cat "$tree.pid")" 2>/dev/null || [ "$tree" = "$(readlink current)" ]; then continue; fi
  rm -rf "$tree" "$tree.pid"
done`;

function putInUse(target: SaltHost, name: string, tree: Tree): string {
  const [dir, link] = [treesDir(target.spec), configLink(target)];
  const files = [...tree.files];
  const withMode = (mode: number): string[] => files.filter(([, file]) => file.mode === mode).map(([path]) => path);
  const modes = new Set(files.map(([, { mode }]) => mode));
  return strictly([
    sh`cd ${dir}/${name}`,
    ...forPaths("mkdir -p", tree.emptyFolders),
    ...[...modes].flatMap((mode) => forPaths(`chmod ${mode.toString(8)}`, withMode(mode))),
    // Moving a link into a folder replaces one of that name there, which no flag of mv does on every system.
    sh`ln -s ${name} current && mv -f current .. && cd ..`,
    sh`mkdir -p ${posix.dirname(link)} && ln -sf ${posix.join(dir, "current", TREE_CONFIG)} ${link}`,
    SWEEP,
  ]);
}

function withLayout({ files, emptyFolders }: Tree): Tree {
  const layout = JSON.stringify({ format: 1, emptyFolders, modes: [...files.values()].map(({ mode }) => mode) });
  return { emptyFolders, files: new Map([...files, [LAYOUT, privateFile(layout)]]) };
}

/** Makes the host's tree equal to `wanted`, sending only what differs from `old`. */
export async function sendTree(target: SaltHost, wanted: Tree, old: HostTree): Promise<TreeChanges> {
  const tree = withLayout(wanted);
  const changed = [...tree.files].filter(([path, { hash }]) => old.hashes.get(path) !== hash);
  const gone = [...old.hashes.keys()].filter((path) => !tree.files.has(path));
  if (changed.length > 0 || gone.length > 0 || !old.linked) {
    const [dir, name] = [treesDir(target.spec), `tree-${randomBytes(6).toString("hex")}`];
    const upload = ([path, { hash: _hash, ...file }]: [string, TreeFile]): Upload => ({
      ...file,
      path: posix.join(dir, name, path),
    });
    await (await target.host()).upload(changed.map(upload), {
      ...asRoot(target, "the roots"),
      before: stage(dir, name, old, gone),
      after: putInUse(target, name, tree),
    });
  }
  const usersOwn = (paths: Iterable<string>): number =>
    [...paths].filter((path) => path !== LAYOUT && path !== TREE_CONFIG).length;
  const sent = usersOwn(changed.map(([path]) => path));
  return { sent, removed: usersOwn(gone), unchanged: usersOwn(tree.files.keys()) - sent };
}
