import { readFile } from "node:fs/promises";
import { basename, posix } from "node:path";
import { messageOf } from "../../common/errors.js";
import { sh } from "../../ssh/quote.js";
import { interpreterOf } from "../interpreter.js";
import { newUploadDir } from "../layout.js";
import { asRoot, type Ran } from "../shell.js";
import type { SaltHost } from "./context.js";
import { type CommandOptions, commandFailed, runShell } from "./shell.js";

const CLEAN_UP_SECONDS = 10;

/** Runs after an interrupt too, so it has a signal of its own. */
async function remove(target: SaltHost, dir: string): Promise<void> {
  const subject = `the removal of ${dir}`;
  try {
    const cleaner = { ...target, signal: new AbortController().signal };
    const ran = await runShell(cleaner, sh`rm -rf ${dir}`, { subject, timeout: CLEAN_UP_SECONDS });
    if (ran.code !== 0) throw commandFailed(subject, ran);
  } catch (error) {
    const message = `${dir} may be left on ${target.spec.name}: ${messageOf(error)}`;
    target.report({ type: "warning", machine: target.spec.name, problem: { code: "script-left-behind", message } });
  }
}

/** Sends a local file into a folder of root's, runs it, and removes it. */
export async function runScript(
  target: SaltHost,
  { file, args }: { file: string; args: string[] },
  options: CommandOptions,
  quiet: boolean,
): Promise<Ran> {
  const dir = newUploadDir(target.spec);
  const path = posix.join(dir, basename(file));
  const [content, host] = await Promise.all([readFile(file), target.host()]);
  try {
    await host.upload([{ path, content, mode: 0o700 }], {
      ...asRoot(target, options.subject, options.timeout),
      before: sh`mkdir -p ${posix.dirname(dir)} && mkdir -m 700 ${dir} || exit`,
    });
    return await runShell(target, sh`${[...interpreterOf(content), path, ...args]}`, options, quiet);
  } finally {
    if (!target.spec.settings.keep_tmp) await remove(target, dir);
  }
}
