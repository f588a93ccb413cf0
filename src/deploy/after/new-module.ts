// A master lists its files only every 20 s, so a sync can succeed and still miss a module that has just been added.
import { isMapping } from "../../common/data.js";
import { codeOf } from "../../common/errors.js";
import { waitFor } from "../../common/wait.js";
import type { HostContext } from "../context.js";
import { isMasterless } from "../intent.js";
import { syncOnHost } from "./modules.js";
import { type SaltAnswer, type SaltRequest, saltCall } from "./salt-call.js";

const LISTING_MS = 60_000;

async function ask(target: HostContext, fun: string, word: string): Promise<unknown> {
  return (await saltCall(target, { fun, subject: `the call of ${fun}`, words: [fun, word] })).value;
}

/** Like `saltCall`. If the function is missing though the master has a file for it, waits for that file and syncs. */
export async function callAwaitingModule(target: HostContext, request: SaltRequest): Promise<SaltAnswer> {
  try {
    return await saltCall(target, request);
  } catch (error) {
    if (codeOf(error) !== "function-not-available" || isMasterless(target.spec)) throw error;
    const file = `_modules/${request.fun.split(".")[0]}.py`;
    // Asking for one file by name does not go through the list.
    const hash = await ask(target, "cp.hash_file", `salt://${file}`);
    if (!isMapping(hash) || !hash.hsum) throw error;
    const listed = async (): Promise<boolean> =>
      [await ask(target, "cp.list_master", `prefix=${file}`)].flat().includes(file);
    await waitFor(`the master to list ${file}`, listed, {
      timeoutMs: LISTING_MS,
      intervalMs: 2000,
      signal: target.signal,
    });
    await syncOnHost(target);
    return saltCall(target, request);
  }
}
