import { posix } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { isMapping } from "../../common/data.js";
import { sh } from "../../ssh/quote.js";
import type { Job, JobTarget } from "../job.js";
import { parsePythonJson } from "../python-json.js";

export interface SaltInstall {
  /** The master's configuration file. */
  configFile: string;
  /** Where `salt` is, if not on PATH. */
  binDir?: string;
}

/** What the shell exits with when there is no such command. */
export const NOT_FOUND = 127;

export function saltProgram({ binDir }: SaltInstall): string {
  return binDir ? posix.join(binDir, "salt") : "salt";
}

/** The script that publishes a job, prints its jid at once, and then each answer as a line of JSON. */
export function jobScript(install: SaltInstall, { target, call, timeoutMs }: Job): string {
  // `-c` takes only a folder, so a file of another name has to go in the environment.
  const named = posix.basename(install.configFile) === "master";
  const words = [
    ...(named ? ["-c", posix.dirname(install.configFile)] : []),
    ...["--out=json", "--out-indent=-1", "--show-jid", "--hide-timeout"],
    ...["-t", String(Math.max(Math.ceil(timeoutMs / 1000), 5))],
    ...targetWords(target),
    call.fun,
  ];
  const args = [
    ...(call.args ?? []).map(yamlWord),
    ...Object.entries(call.kwargs ?? {}).map(([name, value]) => `${name}=${yamlWord(value)}`),
  ];
  const salt = sh`env PYTHONUNBUFFERED=1 ${named ? [] : [`SALT_MASTER_CONFIG=${install.configFile}`]} ${saltProgram(install)}`;
  if (args.length === 0) return `exec ${salt} ${sh`${words}`}`;
  // Arguments may hold secrets, which must not show in the list of processes.
  return `printf '%s\\n' ${sh`${words} ${args}`} | ${salt} --args-stdin`;
}

function targetWords(target: JobTarget): string[] {
  if ("grain" in target) return ["-G", "--", target.grain];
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

export type SaltLine = { jid: string } | { answers: [id: string, value: unknown][] } | { noMinions: true };

/** Turns the `salt` command's stdout into the lines that mean something. */
export function saltLineReader(onLine: (line: SaltLine) => void): (chunk: Buffer) => void {
  const decoder = new StringDecoder("utf8");
  let unfinished = "";
  return (chunk) => {
    const [first = "", ...rest] = decoder.write(chunk).split("\n");
    const lines = [unfinished + first, ...rest];
    unfinished = lines.pop() ?? "";
    for (const line of lines.map(parseLine)) if (line) onLine(line);
  };
}

function parseLine(line: string): SaltLine | undefined {
  const jid = /^jid: (\w+)\s*$/.exec(line)?.[1];
  if (jid) return { jid };
  if (line.startsWith("No minions matched the target")) return { noMinions: true };
  const data = parsePythonJson(line);
  return isMapping(data) ? { answers: Object.entries(data) } : undefined;
}
