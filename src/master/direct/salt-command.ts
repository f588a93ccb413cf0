import { posix } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { isMapping } from "../../common/data.js";
import { sh } from "../../ssh/quote.js";
import { grainTarget, type Job, type JobTarget } from "../job.js";
import { parsePythonJson } from "../python-json.js";

export interface SaltInstall {
  /** The master's configuration file. */
  configFile: string;
  /** Where `salt` is, if not on PATH. */
  binDir?: string;
}

/** What the shell exits with when there is no such command. */
export const NOT_FOUND = 127;

/** `-t` also bounds each of the command's three tries to reach a busy master. Our own deadline ends it sooner. */
const LEAST_TIMEOUT_S = 20;

export function saltProgram({ binDir }: SaltInstall, name = "salt"): string {
  return binDir ? posix.join(binDir, name) : name;
}

/**
 * The script that runs `salt`. It reads `jobInput`, so that no argument shows in the process list, and ends its output
 * with the exit code. Once stdin closes it is killed, so it never outlives saltern.
 */
export function saltScript(install: SaltInstall): string {
  const env = ["PYTHONUNBUFFERED=1", ...configWords(install).env];
  return sh`{
    while IFS= read -r word && [ -n "$word" ]; do printf '%s\n' "$word"; done
    exec >/dev/null; cat; kill -KILL 0
  } | { env ${env} ${saltProgram(install)} --args-stdin 2>&1; printf '\nexit: %s\n' "$?"; }`;
}

/** `-c` takes only a folder, so a file of another name has to go in the environment. */
export function configWords({ configFile }: SaltInstall): { env: string[]; flags: string[] } {
  if (posix.basename(configFile) === "master") return { env: [], flags: ["-c", posix.dirname(configFile)] };
  return { env: [`SALT_MASTER_CONFIG=${configFile}`], flags: [] };
}

/** The words that make `salt` print the jid at once, and then each answer as a line of JSON. They may hold secrets. */
export function jobInput(install: SaltInstall, { target, call, timeoutMs }: Job): string {
  const words = [
    ...configWords(install).flags,
    ...["--out=json", "--out-indent=-1", "--show-jid", "--hide-timeout"],
    ...["-t", String(Math.max(Math.ceil(timeoutMs / 1000), LEAST_TIMEOUT_S))],
    ...targetWords(target),
    call.fun,
    ...(call.args ?? []).map(yamlWord),
    ...Object.entries(call.kwargs ?? {}).map(([name, value]) => `${name}=${yamlWord(value)}`),
  ];
  return `${words.join("\n")}\n\n`;
}

function targetWords(target: JobTarget): string[] {
  if ("grain" in target) return ["-C", "--", grainTarget(target.grain)];
  if (!target.ids.some((id) => /[\s,]/.test(id))) return ["-L", "--", target.ids.join(",")];
  // Salt splits a list at commas and spaces.
  const patterns = target.ids.map((id) => id.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  return ["-E", "--", `^(?:${patterns.join("|")})$`];
}

/** Salt reads each argument as YAML, of which JSON is a part. But it keeps the quotes around text that holds a `#`. */
function yamlWord(value: unknown): string {
  return JSON.stringify(value ?? null).replace(/#|[^ -~]/gu, (character) => {
    return `\\U${(character.codePointAt(0) ?? 0).toString(16).padStart(8, "0")}`;
  });
}

export type SaltLine =
  | { jid: string }
  | { answers: [id: string, value: unknown][] }
  | { noMinions: true }
  | { exit: number }
  | { text: string };

/** Turns the `salt` command's output into lines, each with what it means. */
export function saltLineReader(onLine: (line: SaltLine) => void): (chunk: Buffer) => void {
  const decoder = new StringDecoder("utf8");
  let unfinished = "";
  return (chunk) => {
    const [first = "", ...rest] = decoder.write(chunk).split("\n");
    const lines = [unfinished + first, ...rest];
    unfinished = lines.pop() ?? "";
    for (const line of lines) if (line) onLine(parseLine(line));
  };
}

function parseLine(line: string): SaltLine {
  const jid = /^jid: (\w+)\s*$/.exec(line)?.[1];
  if (jid) return { jid };
  if (/^exit: \d+$/.test(line)) return { exit: Number(line.slice("exit: ".length)) };
  if (line.startsWith("No minions matched the target")) return { noMinions: true };
  const data = parsePythonJson(line);
  return isMapping(data) ? { answers: Object.entries(data) } : { text: line };
}
