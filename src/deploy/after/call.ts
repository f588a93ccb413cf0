import type { HostContext } from "../context.js";
import { isMasterless } from "../intent.js";
import { show } from "./command-output.js";
import type { TreeChanges } from "./host-tree.js";
import { syncOnHost } from "./modules.js";
import { callAwaitingModule } from "./new-module.js";
import { rootsOf } from "./roots.js";
import { maskAnswer } from "./salt-answer.js";
import { demandSuccess } from "./salt-call.js";
import { wordsAsTyped } from "./salt-words.js";
import { sendRoots } from "./sync.js";

export interface SyncSummary extends Partial<TreeChanges> {
  /** The custom modules that were new or changed, such as `modules.mine`. */
  modules: string[];
}

async function bringUpToDate(target: HostContext): Promise<SyncSummary> {
  const { spec, report } = target;
  const pillar = isMasterless(spec) ? await target.pillar() : {};
  if (rootsOf(spec).length > 0 || Object.keys(pillar).length > 0) {
    const { changes, syncModules } = await sendRoots(target, pillar);
    return { ...changes, modules: await syncModules() };
  }
  if (spec.settings.file_roots && !isMasterless(spec)) {
    const message = "file_roots is not sent to a host that has a master. To send it, set minion: {file_client: local}.";
    report({ type: "notice", machine: spec.name, message });
  }
  return { modules: await syncOnHost(target) };
}

/** Runs a function by the host's own Salt, with its roots and modules current. `args` are as typed. */
export async function callOnHost(
  target: HostContext,
  fun: string,
  args: string[],
  onAnswer?: (value: unknown, retcode: number) => void,
): Promise<{ value: unknown; sync: SyncSummary }> {
  const sync = await bringUpToDate(target);
  const request = { fun, subject: `the call of ${fun}`, words: ["--", fun, ...wordsAsTyped(args)] };
  const answer = await callAwaitingModule(target, request);
  show(target, answer.log);
  onAnswer?.(maskAnswer(answer.value), answer.retcode);
  demandSuccess(request, answer);
  return { value: maskAnswer(answer.value), sync };
}
