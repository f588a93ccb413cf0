import { isMapping, type Mapping } from "../../common/data.js";
import { codeOf, messageOf, SalternError } from "../../common/errors.js";
import { waitFor } from "../../common/wait.js";
import { answersPing } from "../../deploy/ping.js";
import { callThrough, powerLater } from "../../deploy/remove.js";
import { chore } from "../../deploy/shell.js";
import { type OpenSite, withSite } from "../machines/site.js";
import type { Subject } from "../machines/subject.js";
import type { Workspace } from "../workspace.js";

// What `-a` does for a host that no cloud can be asked about.

const BOOT_S = 600;
/** Differs after each boot. The second part also tells a container's boots apart. */
const BOOT_MARK = `cat /proc/sys/kernel/random/boot_id 2>/dev/null && cut -d' ' -f22 /proc/1/stat || sysctl -n kern.boottime`;
/** What it looks like from outside while a host goes down and comes up. */
const DOWN = /^(ssh-(connection-lost|port-closed|unreachable|handshake-failed|forwarding-refused|no-shell)|timeout)$/;

async function rebootBySsh(site: OpenSite, timeoutMs: number): Promise<void> {
  const mark = (): Promise<string> => chore(site, "asking when it booted", BOOT_MARK);
  const before = await mark();
  await powerLater(site, "reboot");
  const isBack = (): Promise<boolean> =>
    mark().then(
      (now) => now !== before,
      (error) => (DOWN.test(codeOf(error) ?? "") ? false : Promise.reject(error)),
    );
  await waitFor(`${site.spec.name} to come back from its reboot`, isBack, {
    timeoutMs,
    intervalMs: 1000,
    signal: site.signal,
  });
}

async function rebootThroughMaster(site: OpenSite, timeoutMs: number): Promise<void> {
  const { masters, minionId, signal } = site;
  const [master] = masters;
  if (!master)
    throw new SalternError("no-login", "There is neither a login to the host nor a master to ask.", {
      fix: "Set key_filename or master_access.",
    });
  const ask = { fun: "cmd.run", kwargs: { cmd: BOOT_MARK, python_shell: true } };
  const mark = (): Promise<unknown> => callThrough(master, minionId, ask, signal);
  const before = await mark();
  await callThrough(master, minionId, { fun: "system.reboot", kwargs: { at_time: 1 } }, signal);
  const isBack = async (): Promise<boolean> => (await answersPing(site, 5000)) && (await mark()) !== before;
  await waitFor(`${minionId} to come back from its reboot`, isBack, {
    timeoutMs,
    intervalMs: 5000,
    maxIntervalMs: 5000,
    signal,
  });
}

export function rebootHost(workspace: Workspace, subject: Subject, signal: AbortSignal): Promise<Mapping> {
  return withSite(workspace, subject, signal, async (site) => {
    const timeoutMs = (site.spec.settings.ssh_connect_timeout ?? BOOT_S) * 1000;
    await ((await site.login.isPossible()) ? rebootBySsh : rebootThroughMaster)(site, timeoutMs);
    return { Reboot: "Complete" };
  });
}

/** What we know of the host, with its grains if its minion answers. */
export function hostDetails(workspace: Workspace, subject: Subject, signal: AbortSignal): Promise<Mapping> {
  return withSite(workspace, subject, signal, async ({ masters: [master], minionId }) => {
    try {
      const grains = master && (await callThrough(master, minionId, { fun: "grains.items" }, signal));
      return { ...(isMapping(grains) && grains), ...subject.machine?.details };
    } catch (error) {
      if (!subject.machine || signal.aborted) throw error;
      const problem = { code: "no-grains", message: `Its grains are missing. ${messageOf(error)}` };
      workspace.report({ type: "warning", machine: subject.name, problem });
      return subject.machine.details;
    }
  });
}
