import { SalternError } from "../common/errors.js";
import { waitFor } from "../common/wait.js";
import { dumpSaltYaml } from "../config/yaml-writer.js";
import type { Master, SaltCall } from "../master/master.js";
import { entriesOf } from "./backup.js";
import type { HostContext } from "./context.js";
import { backupDirOf, layoutOf, minionFiles } from "./layout.js";
import { platformOf } from "./platform/index.js";
import type { ConfigCopy } from "./platform/platform.js";
import { grainsText, minionConfig } from "./salt-files.js";

const CALL_MS = 30_000;

export interface Removal {
  /** Also disable the service, and remove the configuration and keys. */
  config: boolean;
  shutdown: boolean;
  /** Told where the copy is as soon as it is made, since the removal may yet fail. */
  onCopy?(dir: string): void;
}

/** The folder is named for the time, in the form of a job's id. */
function copyOf({ spec }: HostContext): ConfigCopy {
  const dir = backupDirOf(spec, new Date().toISOString().replace(/\D/g, ""));
  return {
    backup: { dir, entries: entriesOf(minionFiles(layoutOf(spec))) },
    written: dumpSaltYaml(minionConfig(spec)),
  };
}

/**
 * Stops the minion and removes it, and checks that it is so. A configuration other than the one that the settings give
 * is copied first, with its keys. Gives the folder of that copy.
 */
export async function removeMinion(context: HostContext, { config, onCopy }: Removal): Promise<string | undefined> {
  const platform = platformOf(context);
  const copy = config ? await platform.copyConfig(copyOf(context)) : undefined;
  if (copy) onCopy?.(copy);
  await platform.removeMinion({ config, grains: grainsText(context.spec) });
  const { pids, hasPrivateKey } = await platform.probe();
  if (pids.minion === undefined && !(config && hasPrivateKey)) return copy;
  throw new SalternError("minion-not-removed", "The minion was stopped, but it is back.", {
    fix: "Something on the host restarts it. Stop that, and run again.",
  });
}

/** The command returns first, since the connection is about to go. */
export function powerLater(context: HostContext, action: "reboot" | "poweroff"): Promise<void> {
  return platformOf(context).power(action);
}

/** One function on one minion, through its master. Throws unless it answers and succeeds. */
export async function callThrough(master: Master, id: string, call: SaltCall, signal: AbortSignal): Promise<unknown> {
  const answer = (await master.call({ ids: [id] }, call, { timeoutMs: CALL_MS, signal })).get(id);
  if (answer?.retcode === 0) return answer.value;
  const what = answer ? `failed: ${JSON.stringify(answer.value)}` : "got no answer";
  throw new SalternError("salt-call-failed", `${call.fun} on "${id}", through ${master.label}, ${what}.`);
}

async function runThrough(master: Master, { minionId, signal }: HostContext, cmd: string): Promise<string> {
  const kwargs = { cmd, python_shell: true };
  return String(await callThrough(master, minionId, { fun: "cmd.run", kwargs }, signal));
}

/** Differs after each boot. With `master`, the minion is asked, for a host that we have no login for. */
export function bootId(context: HostContext, master?: Master): Promise<string> {
  const platform = platformOf(context);
  return master ? runThrough(master, context, platform.throughMinion.bootId) : platform.bootId();
}

/** `removeMinion` for a host that we have no login for. The minion does the work, so we can check only its silence. */
export async function removeMinionThrough(
  master: Master,
  context: HostContext,
  { config, shutdown, onCopy }: Removal,
): Promise<string | undefined> {
  const { spec, minionId, signal } = context;
  const { throughMinion } = platformOf(context);
  const wanted = copyOf(context);
  const said = config ? await runThrough(master, context, throughMinion.copyConfig(wanted)) : "";
  const copy = said.includes(wanted.backup.dir) ? wanted.backup.dir : undefined;
  if (copy) onCopy?.(copy);
  await runThrough(master, context, throughMinion.removeMinion({ config, shutdown, grains: grainsText(spec) }));
  const silent = async (): Promise<boolean> => !(await master.ping(minionId, { timeoutMs: 3000, signal }));
  await waitFor(`the minion "${minionId}" to stop`, silent, { timeoutMs: 60_000, intervalMs: 1000, signal });
  return copy;
}
