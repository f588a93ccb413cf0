import { isMapping, type Mapping } from "../../common/data.js";
import { codeOf, messageOf } from "../../common/errors.js";
import { waitFor } from "../../common/wait.js";
import { answersPing } from "../../deploy/ping.js";
import { bootId, callThrough, powerLater } from "../../deploy/remove.js";
import type { Master } from "../../master/master.js";
import { routeTo } from "../machine/kinds/existing-host.js";
import type { MachineRun } from "../machine/run.js";

// What `-a` does for a host that no cloud can be asked about.

const BOOT_S = 600;
/** What it looks like from outside while a host goes down and comes up. */
const DOWN = /^(ssh-(connection-lost|port-closed|unreachable|handshake-failed|forwarding-refused|no-shell)|timeout)$/;

async function rebootBySsh(run: MachineRun, timeoutMs: number): Promise<void> {
  const mark = (): Promise<string> => bootId(run);
  const before = await mark();
  await powerLater(run, "reboot");
  const isBack = (): Promise<boolean> =>
    mark().then(
      (now) => now !== before,
      (error) => (DOWN.test(codeOf(error) ?? "") ? false : Promise.reject(error)),
    );
  await waitFor(`${run.spec.name} to come back from its reboot`, isBack, {
    timeoutMs,
    intervalMs: 1000,
    signal: run.signal,
  });
}

async function rebootThroughMaster(master: Master, run: MachineRun, timeoutMs: number): Promise<void> {
  const { minionId, signal } = run;
  const mark = (): Promise<string> => bootId(run, master);
  const before = await mark();
  await callThrough(master, minionId, { fun: "system.reboot", kwargs: { at_time: 1 } }, signal);
  const isBack = async (): Promise<boolean> => (await answersPing(run, 5000)) && (await mark()) !== before;
  await waitFor(`${minionId} to come back from its reboot`, isBack, {
    timeoutMs,
    intervalMs: 5000,
    maxIntervalMs: 5000,
    signal,
  });
}

export async function rebootHost(run: MachineRun): Promise<Mapping> {
  const timeoutMs = (run.spec.settings.ssh_connect_timeout ?? BOOT_S) * 1000;
  const master = await routeTo(run);
  await (master ? rebootThroughMaster(master, run, timeoutMs) : rebootBySsh(run, timeoutMs));
  return { Reboot: "Complete" };
}

/** What we know of the host, with its grains if its minion answers. */
export async function hostDetails({
  target,
  masters: [master],
  minionId,
  report,
  signal,
}: MachineRun): Promise<Mapping> {
  try {
    const grains = master && (await callThrough(master, minionId, { fun: "grains.items" }, signal));
    return { ...(isMapping(grains) && grains), ...target.machine?.details };
  } catch (error) {
    if (!target.machine || signal.aborted) throw error;
    const problem = { code: "no-grains", message: `Its grains are missing. ${messageOf(error)}` };
    report({ type: "warning", machine: target.name, problem });
    return target.machine.details;
  }
}
