// Has Salt copy `_modules`, `_states` and the other `_` folders into its cache, which is where it loads them from.
import { isMapping } from "../../common/data.js";
import { SalternError } from "../../common/errors.js";
import { seconds } from "../../common/wait.js";
import type { Master, SaltReturn } from "../../master/master.js";
import type { HostContext } from "../context.js";
import { rootsOf } from "./roots.js";
import { asText } from "./salt-answer.js";
import { demandSuccess, saltCall, saltFailed } from "./salt-call.js";
import { wordsOfValues } from "./salt-words.js";

const KINDS = new Set([
  ...["beacons", "clouds", "engines", "executors", "grains", "log_handlers", "matchers", "modules", "output"],
  ...["pillar", "proxymodules", "renderers", "returners", "sdb", "serializers", "states", "thorium", "utils"],
]);

/** As in salt-cloud, a kind that Salt does not have means all. */
export function syncFunction(kind: string): string {
  return `saltutil.sync_${KINDS.has(kind) ? kind : "all"}`;
}

/** The names, such as `modules.mine`, of what was new or changed. */
function syncedIn(fun: string, answer: SaltReturn): string[] {
  demandSuccess({ fun, subject: `the call of ${fun}` }, answer);
  const lists = isMapping(answer.value) ? Object.values(answer.value) : [answer.value];
  if (!lists.every(Array.isArray)) throw saltFailed(`the call of ${fun}`, asText(answer.value));
  return lists.flat().map(String);
}

/** By the host's salt-call, which asks its master if it has one, and needs no daemon. */
export async function syncOnHost(target: HostContext, fun = syncFunction("all")): Promise<string[]> {
  // By itself Salt syncs only from the environments that the top file gives this host.
  const roots = rootsOf(target.spec).filter(({ setting }) => setting === "file_roots");
  const saltenv = [...new Set(roots.map(({ environment }) => environment))].join(",");
  const subject = `the call of ${fun}`;
  const answer = await saltCall(target, {
    fun,
    subject,
    words: [fun, ...wordsOfValues([], saltenv ? { saltenv } : {})],
  });
  // Salt only logs that it could not write a module, and reports success.
  const logged = /Failed to sync .*/.exec(answer.log);
  if (logged) throw saltFailed(subject, logged[0]);
  return syncedIn(fun, answer);
}

export async function syncThroughMaster(target: HostContext, master: Master, fun: string): Promise<string[]> {
  const { spec, minionId, signal } = target;
  const timeoutMs = spec.settings.verify_timeout * 1000;
  const answer = (await master.call({ ids: [minionId] }, { fun }, { timeoutMs, signal })).get(minionId);
  if (answer) return syncedIn(fun, answer);
  throw new SalternError("sync-failed", `${minionId} did not answer ${fun} within ${seconds(timeoutMs)}.`, {
    fix: `Run "saltern verify ${spec.name}" to see why, or raise verify_timeout.`,
  });
}
