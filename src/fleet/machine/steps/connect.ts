import { settledState } from "../../../deploy/first-boot.js";
import { needsKey } from "../../../deploy/intent.js";
import { watchForStart } from "../../../deploy/restart.js";
import { pinnedConfig } from "../../../deploy/salt-files.js";
import { outwaitEarlierRun } from "../../../deploy/uploads.js";
import { masterVersions } from "../../../deploy/versions.js";
import type { MachineRun } from "../run.js";
import type { Step } from "../step.js";

/**
 * Starts on what needs no host: the minion's keys, the masters' event buses, and the answers that a deploy will need
 * of them. All of that is remembered, and a failure is thrown by the step that asks again.
 */
export function prepareAhead(run: MachineRun): void {
  const { spec, ownMaster, masters } = run;
  if (needsKey(spec)) run.newKeys().catch(() => {});
  if (ownMaster && masters.includes(ownMaster)) return;
  const listening = watchForStart(run).then((watches) => {
    for (const watch of watches) watch.close();
  });
  const versions = spec.settings.verify === "none" ? undefined : masterVersions(run);
  void Promise.allSettled([listening, pinnedConfig(run), versions]);
}

/** Logs in, and reads the host's state once it is ready for a script. */
export const connect: Step = {
  name: "connect",
  needed: ({ spec, target }) => spec.settings.deploy || target.cloud.existingHosts,
  async run(run) {
    const { target, spec, record, login, announce, signal } = run;
    const address = { ip_address: login.access().host };
    if (!target.cloud.existingHosts) announce("waiting_for_ssh", "waiting for ssh", address);
    if (record.value.status === "unfinished") prepareAhead(run);
    const { username } = await run.host(signal);
    record.note({ login: login.describe(username) });
    if (!spec.settings.deploy) return;
    await outwaitEarlierRun(run);
    run.before = await settledState(run, login.booting);
    // A master that the script has yet to make has no keys to ask about.
    if (run.servesItself && !run.before.has.has("master-key")) run.masters.length = 0;
    if (spec.settings.reactor) announce("ssh_ready_reactor", "ssh is available", address);
  },
};
