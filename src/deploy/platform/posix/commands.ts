// The user's own commands, programs and Salt functions.
import { posix } from "node:path";
import type { RunResult } from "../../../ssh/host.js";
import { sh } from "../../../ssh/quote.js";
import { layoutOf } from "../../layout.js";
import type { CommandOptions, CommandResult, HostAccess } from "../platform.js";
import { interpreterOf } from "./interpreter.js";
import { asRoot, FIND_SALT, runShown, withEnvironment } from "./shell.js";

const NOT_FOUND = 127;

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
  { subject, env, timeout }: CommandOptions,
): Promise<RunResult | undefined> {
  const config = ["-c", layoutOf(access.spec).configDir];
  const call = sh`printf '%s\n' ${[...config, ...words]} | salt-call ${config} --args-stdin`;
  const script = [FIND_SALT, `command -v salt-call >/dev/null || exit ${NOT_FOUND}`, call].join("\n");
  const host = await access.host(access.signal);
  const result = await host.run(withEnvironment(script, env), asRoot(access, subject, timeout));
  return result.code === NOT_FOUND && result.stderr.trim() === "" ? undefined : result;
}
