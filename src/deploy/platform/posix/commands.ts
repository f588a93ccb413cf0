// The user's own commands, programs and Salt functions.
import { posix } from "node:path";
import { type RunOptions, type RunResult, TAIL_BYTES } from "../../../ssh/host.js";
import { sh } from "../../../ssh/quote.js";
import { layoutOf } from "../../layout.js";
import { outputOf } from "../../output.js";
import type { CommandOptions, CommandResult, HostAccess } from "../platform.js";
import { interpreterOf } from "./interpreter.js";
import { runInterruptible } from "./interruptible.js";
import { asRoot, FIND_SALT } from "./shell.js";

const NOT_FOUND = 127;

/** Runs shell text, and shows its output as it comes. Any exit code is a result. */
export async function runShown(
  access: HostAccess,
  script: string,
  options: CommandOptions & { tag?: string },
): Promise<CommandResult> {
  const { quiet, last } = options;
  const lines = { stdout: outputOf(access, last), stderr: outputOf(access, last) };
  const written = { stdout: 0, stderr: 0 };
  const onOutput: RunOptions["onOutput"] = (chunk, stream) => {
    written[stream] += chunk.length;
    if (!quiet) lines[stream].write(chunk);
  };
  const result = await runInterruptible(access, script, { ...options, onOutput }).finally(() => {
    lines.stdout.end();
    lines.stderr.end();
  });
  const isCut = (stream: "stdout" | "stderr"): boolean => written[stream] >= TAIL_BYTES;
  // A line that has lost its start may hold the end of a secret, which masking would not know.
  const whole = (stream: "stdout" | "stderr"): string => result[stream].replace(isCut(stream) ? /^.*\n?/ : "", "");
  return { code: result.code, stdout: whole("stdout"), stderr: whole("stderr"), cut: isCut("stdout") };
}

/** Under `eval` its syntax is its own affair, and unlike `sh -c` it shows in no process list. */
export function runCommand(access: HostAccess, command: string, options: CommandOptions): Promise<CommandResult> {
  return runShown(access, sh`eval ${command}`, options);
}

export function makePrivateFolder(dir: string): string {
  const parent = posix.dirname(dir);
  return sh`[ -d ${parent} ] || mkdir -p ${parent} && mkdir -m 700 ${dir} || exit`;
}

export async function runFile(
  access: HostAccess,
  { path, content, args }: { path: string; content: Buffer; args: string[] },
  options: CommandOptions,
): Promise<CommandResult> {
  await (await access.host(access.signal)).upload([{ path, content, mode: 0o700 }], {
    ...asRoot(access, options.subject, options.timeout),
    before: makePrivateFolder(posix.dirname(path)),
  });
  return runShown(access, sh`${[...interpreterOf(content), path, ...args]}`, options);
}

/** Arguments travel on stdin, as they may be secret. Salt then forgets the options on its command line. */
export async function saltCall(
  access: HostAccess,
  words: string[],
  options: CommandOptions,
): Promise<RunResult | undefined> {
  const config = ["-c", layoutOf(access.spec).configDir];
  const call = sh`printf '%s\n' ${[...config, ...words]} | salt-call ${config} --args-stdin`;
  const script = [FIND_SALT, `command -v salt-call >/dev/null || exit ${NOT_FOUND}`, call].join("\n");
  const result = await runInterruptible(access, script, options);
  return result.code === NOT_FOUND && result.stderr.trim() === "" ? undefined : result;
}
