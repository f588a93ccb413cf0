// A masterless host's copy of its roots. A new tree is built beside the old, and one rename of a link puts it in use.
import { randomBytes } from "node:crypto";
import { posix } from "node:path";
import { SalternError } from "../../../common/errors.js";
import { tailOf } from "../../../common/lines.js";
import { sh } from "../../../ssh/quote.js";
import { type Layout, layoutOf, rootsFiles } from "../../layout.js";
import type { HostAccess, HostTree, TreeUpdate } from "../platform.js";
import { asRoot, mustRun } from "./shell.js";

const PATHS_PER_COMMAND = 100;

const HASH_FILES = `
if command -v sha256sum >/dev/null; then set -- sha256sum
elif command -v shasum >/dev/null; then set -- shasum -a 256
else echo "It has neither sha256sum nor shasum." >&2; exit 1
fi
[ -z "$name" ] || { cd "$name" && find . -type f -exec "$@" {} +; }`;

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
export async function listTree(access: HostAccess, noteFile: string): Promise<HostTree> {
  const [dir, link] = rootsFiles(layoutOf(access.spec));
  const script = sh`name='' linked='' note=''
[ ! -d ${dir}/current ] || { cd ${dir} && name=$(readlink current); }
[ ! -h ${link} ] || linked=yes
[ ! -f ${noteFile} ] || read -r note <${noteFile}
printf '%s\n' "$name" "$linked" "$note"`;
  const host = await access.host(access.signal);
  const { code, stdout, stderr } = await host.run(script + HASH_FILES, asRoot(access, "the list of the host's roots"));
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

function putInUse(layout: Layout, name: string, { modes, emptyFolders, config }: TreeUpdate): string {
  const [dir, link] = rootsFiles(layout);
  const user = layout.userOf("minion");
  const withMode = (wanted: number): string[] => [...modes].filter(([, mode]) => mode === wanted).map(([path]) => path);
  return strictly([
    sh`cd ${dir}/${name}`,
    ...forPaths("mkdir -p", emptyFolders),
    ...[...new Set(modes.values())].flatMap((mode) => forPaths(`chmod ${mode.toString(8)}`, withMode(mode))),
    // salt-call too becomes the minion's `user` before it reads them.
    ...(user ? [sh`chown -hR -- ${user} . && chown -- ${user} ..`] : []),
    // Moving a link into a folder replaces one of that name there, which no flag of mv does on every system.
    sh`ln -s ${name} current && mv -f current .. && cd ..`,
    sh`mkdir -p ${posix.dirname(link)} && ln -sf ${posix.join(dir, "current", config)} ${link}`,
    SWEEP,
  ]);
}

export async function updateTree(access: HostAccess, update: TreeUpdate): Promise<void> {
  const layout = layoutOf(access.spec);
  const [[dir], name] = [rootsFiles(layout), `tree-${randomBytes(6).toString("hex")}`];
  const uploads = update.changed.map((file) => ({ ...file, path: posix.join(dir, name, file.path) }));
  await (await access.host(access.signal)).upload(uploads, {
    ...asRoot(access, "the roots"),
    before: stage(dir, name, update.old, update.gone),
    after: putInUse(layout, name, update),
  });
}

export async function writeNote(access: HostAccess, file: string, line: string): Promise<void> {
  await mustRun(access, `writing ${file}`, sh`[ ! -d ${posix.dirname(file)} ] || echo ${line} >${file}`);
}
