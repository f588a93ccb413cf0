import { posix } from "node:path";
import { sha256 } from "../common/digest.js";
import { SalternError } from "../common/errors.js";
import { waitFor } from "../common/wait.js";
import type { MachineSpec } from "../config/config.js";
import type { Master, SaltCall } from "../master/master.js";
import { sh } from "../ssh/quote.js";
import type { HostContext } from "./context.js";
import { controlScript } from "./daemons.js";
import { keyFiles, layoutOf, rootsFiles } from "./layout.js";
import { probe } from "./probe.js";
import { grainsText } from "./salt-files.js";
import { chore } from "./shell.js";

const CALL_MS = 30_000;

export interface Removal {
  /** Also disable the service, and remove the configuration and keys. */
  config: boolean;
  shutdown: boolean;
}

/** A minion writes its schedule to a file. These lines of it hold only Salt's own jobs, whose names start with `__`. */
const SALTS_SCHEDULE = "^schedule:( [{][}])?$|^  __|^   ";

/** A file that the user may have added to goes only if it shows no sign of that. */
function removeFiles(spec: MachineSpec): string[] {
  const layout = layoutOf(spec);
  const inConfig = (name: string): string => posix.join(layout.configDir, name);
  const [schedule, grains, sent] = [inConfig("minion.d/_schedule.conf"), inConfig("grains"), grainsText(spec)];
  return [
    sh`rm -f ${["minion", "minion_id"].map(inConfig)} ${keyFiles(layout)}; rm -rf ${rootsFiles(layout)}`,
    sh`[ "$(grep -Ecvs ${SALTS_SCHEDULE} ${schedule})" != 0 ] || rm -f ${schedule}`,
    sent ? sh`[ "$(sha256sum ${grains} 2>/dev/null | cut -c 1-64)" != ${sha256(sent)} ] || rm -f ${grains}` : "",
    sh`rmdir ${layout.pkiDir} ${inConfig("minion.d")} 2>/dev/null || :`,
  ];
}

function removalScript(spec: MachineSpec, config: boolean): string {
  const layout = layoutOf(spec);
  if (!config) return controlScript(layout, ["stop", "minion"]);
  return controlScript(layout, ["disable", "minion"], ["stop", "minion"], ...removeFiles(spec));
}

/** Stops the minion and removes it, and checks that it is so. */
export async function removeMinion(site: HostContext, { config }: Removal): Promise<void> {
  await chore(site, "removing the minion", removalScript(site.spec, config));
  const { pids, hasPrivateKey } = await probe(site);
  if (pids.minion === undefined && !(config && hasPrivateKey)) return;
  throw new SalternError("minion-not-removed", "The minion was stopped, but it is back.", {
    fix: "Something on the host restarts it. Stop that, and run again.",
  });
}

/** The command returns first, since the connection is about to go. */
export async function powerLater(site: HostContext, command: "reboot" | "poweroff"): Promise<void> {
  const script = sh`command -v ${command} >/dev/null || { echo "There is no" ${command} "command." >&2; exit 1; }
nohup sh -c 'sleep 1; exec "$0"' ${command} >/dev/null 2>&1 &`;
  await chore(site, `the ${command}`, script);
}

/** One function on one minion, through its master. Throws unless it answers and succeeds. */
export async function callThrough(master: Master, id: string, call: SaltCall, signal: AbortSignal): Promise<unknown> {
  const answer = (await master.call({ ids: [id] }, call, { timeoutMs: CALL_MS, signal })).get(id);
  if (answer?.retcode === 0) return answer.value;
  const what = answer ? `failed: ${JSON.stringify(answer.value)}` : "got no answer";
  throw new SalternError("salt-call-failed", `${call.fun} on "${id}", through ${master.label}, ${what}.`);
}

/** For a host that we have no login for. The minion does the work, so we can check only that it falls silent. */
export async function removeMinionThrough(
  master: Master,
  site: HostContext,
  { config, shutdown }: Removal,
): Promise<void> {
  const { spec, minionId, signal } = site;
  // Without its key a minion cannot sign its answer, so the work starts after that, and outside the service.
  const later = `sleep 2\n${removalScript(spec, config)}\n${shutdown ? "poweroff" : ""}`;
  const start = sh`if [ -d /run/systemd/system ] && [ "$(id -u)" = 0 ]; then systemd-run sh -c ${later.replaceAll("$", "$$$$")}
else setsid sh -c ${later} >/dev/null 2>&1 </dev/null & fi`;
  await callThrough(master, minionId, { fun: "cmd.run", kwargs: { cmd: start, python_shell: true } }, signal);
  const silent = async (): Promise<boolean> => !(await master.ping(minionId, { timeoutMs: 3000, signal }));
  await waitFor(`the minion "${minionId}" to stop`, silent, { timeoutMs: 60_000, intervalMs: 1000, signal });
}
