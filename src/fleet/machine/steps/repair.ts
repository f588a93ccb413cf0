import { codeOf } from "../../../common/errors.js";
import { isMasterless, needsKey } from "../../../deploy/intent.js";
import { restartAndWatch } from "../../../deploy/restart.js";
import { verifyHost } from "../../../deploy/verify.js";
import type { Step } from "../step.js";
import { noteProof } from "./verify.js";

// A minion that is in place is only verified. If it fails it is restarted, and only then installed again.

/** How long such a minion has to answer before it is repaired. */
const ANSWER_MS = 15_000;
/** What a restart or the script may mend. */
const MINION_FAULT = /^(minion-|wrong-|salt-|no-ping$|master-not-|syndic-not-)/;

export const verifyInPlace: Step = {
  name: "verify",
  needed({ spec, before, existing, proof, record: { value } }) {
    // An earlier run that did not see its script end may have left the files in place, and the rest undone.
    const cutShort = value.previous !== undefined && value.step !== "verify";
    const installed = before?.has.has(isMasterless(spec) ? "salt-call" : "salt-minion") || !needsKey(spec);
    return Boolean(existing?.inPlace && installed && !cutShort && !proof);
  },
  async run(run) {
    const { spec, before, keys, level, record } = run;
    const timeoutMs = Math.min(spec.settings.verify_timeout * 1000, ANSWER_MS);
    const proof = await verifyHost(run, { level, publicKey: keys?.publicKey, timeoutMs, probed: before }).catch(
      (error) => {
        if (!MINION_FAULT.test(codeOf(error) ?? "")) throw error;
        run.report({ type: "notice", machine: spec.name, message: `${error.message} Repairing it.` });
        return undefined;
      },
    );
    if (proof) return noteProof(run, proof);
    const isDaemon = before?.has.has("salt-minion") && needsKey(spec) && !spec.settings.make_master;
    run.needsRestart = isDaemon && !record.value.previous;
  },
};

export const restart: Step = {
  name: "restart",
  needed: ({ needsRestart }) => needsRestart === true,
  async run(run) {
    run.watches = (await restartAndWatch(run)).watches;
    run.restarted = true;
  },
};
