import { randomBytes } from "node:crypto";
import { posix } from "node:path";
import { SalternError } from "../../common/errors.js";
import { tailOf } from "../../common/lines.js";
import { quote, sh } from "../../ssh/quote.js";
import { type KeyFiles, type MasterMachine, Refused } from "./machine.js";

type Runner = Pick<MasterMachine, "run">;

const EXIT = { missing: 66, denied: 77 };

// `test -e` is false both for what is absent and for what lies in a closed folder, so `present` tells them apart.
const HELPERS = `
refuse() { printf '%s' "$2"; exit "$1"; }
deny() { printf '\\n>'; refuse ${EXIT.denied} "$1"; }
present() {
  [ -e "$1" ] && return 0
  up=$1
  while up=\${up%/*}; [ -n "$up" ] && [ ! -e "$up" ]; do :; done
  [ ! -d "\${up:-/}" ] || [ -x "\${up:-/}" ] || deny "$1"
  return 1
}
show() {
  present "$1" && [ ! -d "$1" ] || return 0
  [ -r "$1" ] || deny "$1"
  printf '>%s\\n' "$1"; base64 <"$1" || exit
}
`;

async function runOnFiles(machine: Runner, script: string, signal: AbortSignal): Promise<string> {
  const subject = "the master's files";
  const { code, stdout, stderr } = await machine.run(HELPERS + script, { subject, timeoutMs: 60_000, signal });
  if (code === 0) return stdout;
  if (code === EXIT.missing) throw new Refused("missing", stdout);
  if (code === EXIT.denied) throw new Refused("denied", stdout.slice(stdout.lastIndexOf("\n>") + 2));
  throw new SalternError("command-failed", `A command on its files exited ${code}.`, { output: tailOf(stderr) });
}

function shownFiles(output: string): Map<string, string> {
  const files = output.split(/^>/m).slice(1);
  return new Map(
    files.map((file) => {
      const [path = "", ...lines] = file.split("\n");
      return [path, Buffer.from(lines.join(""), "base64").toString()];
    }),
  );
}

/** The path and text of each file that one of `patterns` matches, in one command. Only globs and `~/` are expanded. */
export async function readMatching(
  machine: Runner,
  patterns: string[],
  signal: AbortSignal,
): Promise<Map<string, string>> {
  const words = patterns.map((pattern) =>
    pattern.replace(/^~\/|\[[!\w.-]+\]|[*?]|[^*?[]+|\[/g, (part) => (isSpecial(part) ? part : quote(part))),
  );
  const script = `LC_ALL=C; for file in ${words.join(" ")}; do show "$file"; done`;
  return shownFiles(await runOnFiles(machine, script, signal));
}

function isSpecial(part: string): boolean {
  return /^(~\/|\[[!\w.-]+\]|[*?])$/.test(part);
}

export async function readFile(machine: Runner, path: string, signal: AbortSignal): Promise<string | undefined> {
  return shownFiles(await runOnFiles(machine, sh`show ${path}`, signal)).get(path);
}

/** Key files through POSIX tools and `base64` alone. */
export function shellKeyFiles(machine: Runner, pkiDir: string): KeyFiles {
  const at = (path: string): string => posix.join(pkiDir, path);
  const start = sh`pki=${pkiDir}; present "$pki" || refuse ${EXIT.missing} "$pki"; [ -x "$pki" ] || deny "$pki"
    writable() { [ -d "$1" ] || set -- "$pki"; [ -w "$1" ] && [ -x "$1" ] || deny "$pki"; }
    drop() { present "$1" || return 0; writable "\${1%/*}"; rm -f "$1" && [ ! -e "$1" ] || exit; }
  `;
  const run = (script: string, signal: AbortSignal): Promise<string> => runOnFiles(machine, start + script, signal);

  return {
    async read(paths, signal) {
      const files = shownFiles(await run(sh`for file in ${paths.map(at)}; do show "$file"; done`, signal));
      return paths.map((path) => files.get(at(path)));
    },
    async list(folder, signal) {
      const script = sh`folder=${at(folder)}; present "$folder" || exit 0
        [ -r "$folder" ] && cd "$folder" || deny "$pki"
        for file in *; do [ ! -f "./$file" ] || printf '%s/' "$file"; done`;
      return (await run(script, signal)).split("/").slice(0, -1);
    },
    async readFolders(folders, signal) {
      // Each file is a line `./FOLDER/NAME`, and then its own lines, indented.
      const script = sh`cd "$pki" && for folder in ${folders}; do
          present "$pki/$folder" || continue
          [ -r "$folder" ] && [ -x "$folder" ] || deny "$pki"
          find -L "./$folder" -type f ! -name '.*' -exec awk 'FNR == 1 { print FILENAME } { print " " $0 }' {} + || exit
        done`;
      const found = new Map(folders.map((folder) => [folder, new Map<string, string>()]));
      for (const file of (await run(script, signal)).split(/^\.\//m).slice(1)) {
        const [path = "", ...lines] = file.split("\n");
        found.get(posix.dirname(path))?.set(posix.basename(path), lines.map((line) => line.slice(1)).join("\n"));
      }
      return [...found.values()];
    },
    async checkWritable(folder, signal) {
      await run(sh`writable ${at(folder)}`, signal);
    },
    async write(path, content, superseded, signal) {
      await run(writeScript(at(path), content, superseded.map(at)), signal);
    },
    async remove(paths, signal) {
      await run(sh`for file in ${paths.map(at)}; do drop "$file"; done`, signal);
    },
  };
}

function writeScript(path: string, content: string, superseded: string[]): string {
  const folder = posix.dirname(path);
  return sh`folder=${folder}; new=${`${folder}/.${randomBytes(8).toString("hex")}.tmp`}; key=${content}
    writable "$folder"; umask 022; set -fC
    set -- $(ls -ldnL "$pki"); owner=$3:$4
    hand_over() { [ "$(id -u)" != 0 ] || chown -h "$owner" "$1"; }
    [ -d "$folder" ] || { mkdir -p "$folder" && hand_over "$folder"; } || exit
    [ ! -d ${path} ] || { echo 'A folder has the name of the key.' >&2; exit 1; }
    printf '%s' "$key" >"$new" && hand_over "$new" && mv -f "$new" ${path} || { rm -f "$new"; exit 1; }
    for file in ${superseded}; do drop "$file"; done`;
}
