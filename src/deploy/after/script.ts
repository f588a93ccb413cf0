import { readFile } from "node:fs/promises";
import { basename, posix } from "node:path";
import { messageOf } from "../../common/errors.js";
import type { HostContext } from "../context.js";
import { newUploadDir } from "../layout.js";
import { platformOf } from "../platform/index.js";
import type { CommandOptions, CommandResult } from "../platform/platform.js";

const CLEAN_UP_SECONDS = 10;

/** Runs after an interrupt too, so it has a signal of its own. */
async function remove(target: HostContext, dir: string): Promise<void> {
  try {
    await platformOf({ ...target, signal: new AbortController().signal }).removeFolder(dir, CLEAN_UP_SECONDS);
  } catch (error) {
    const message = `${dir} may be left on ${target.spec.name}: ${messageOf(error)}`;
    target.report({ type: "warning", machine: target.spec.name, problem: { code: "script-left-behind", message } });
  }
}

/** Sends a local file into a folder of root's, runs it, and removes it. */
export async function runScript(
  target: HostContext,
  { file, args }: { file: string; args: string[] },
  options: CommandOptions,
): Promise<CommandResult> {
  const dir = newUploadDir(target.spec);
  const [content] = await Promise.all([readFile(file), target.host(target.signal)]);
  try {
    return await platformOf(target).runFile({ path: posix.join(dir, basename(file)), content, args }, options);
  } finally {
    if (!target.spec.settings.keep_tmp) await remove(target, dir);
  }
}
