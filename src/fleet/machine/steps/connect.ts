import { outwaitEarlierRun } from "../../../deploy/bootstrap.js";
import { settledState } from "../../../deploy/first-boot.js";
import type { Step } from "../step.js";
import { prepareAhead } from "./preseed.js";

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
