import { SalternError } from "../../../common/errors.js";
import type { MachineRecord } from "../../../store/record.js";
import { inCloud } from "../left-behind.js";
import { forgetLogin } from "../login.js";
import { journalOf } from "../record.js";
import type { MachineRun } from "../run.js";
import type { Step } from "../step.js";

/** Destroys the machine that this one replaces. With `replace`, its data volumes stay. */
export async function retirePredecessor(run: MachineRun, why: "replace" | "destroy"): Promise<void> {
  const { workspace, target, record, signal } = run;
  const { name, cloud } = target;
  const old = (): MachineRecord => record.value.predecessor as MachineRecord;
  const { token, machineId = "", location, fingerprints } = old();
  const journal = journalOf(
    () => old().resources,
    (resources) => record.save({ predecessor: { ...old(), resources } }),
  );
  const listed = cloud.driver.get
    ? [await cloud.driver.get(machineId, location, signal)]
    : await cloud.driver.list(location ? [location] : [], signal);
  const machine = listed.find((one) => one?.id === machineId && one.labels.token === token && one.phase !== "gone");
  const request = { machine, token, machineId, location, journal, signal };
  const { leftBehind, kept = [] } = await cloud.driver.destroy({
    ...request,
    rollback: false,
    keepData: why === "replace" || !machine,
  });
  for (const thing of kept) run.report({ type: "notice", machine: name, message: `Kept: ${thing}` });
  run.kept.push(...kept);
  if (leftBehind.length > 0) {
    const message = `The old ${name} is destroyed, but not all that belonged to it: ${leftBehind.join("; ")}.`;
    throw new SalternError("left-behind", message, { fix: "Run the same command again to finish." });
  }
  await forgetLogin(workspace, { name, cloud, record: old() }, signal);
  // If its key is still accepted, that is now this record's to replace or remove, and never to put back.
  const { status, masters = old().masters } = record.value;
  const inherited =
    status === "verified" ? {} : { fingerprints: [...fingerprints, ...record.value.fingerprints], masters };
  await record.save({ predecessor: undefined, replacedKeys: undefined, ...inherited });
  run.replaced = machineId;
}

/** Where the cloud cannot hold both, the old machine has to go before the new one is asked for. */
export const retireFirst: Step = {
  name: "retire",
  needed: ({ record, target }) =>
    record.value.predecessor !== undefined &&
    record.value.machineId === undefined &&
    successorBlocked(target) !== undefined,
  run: (run) => retirePredecessor(run, "replace"),
};

export const retire: Step = {
  name: "retire",
  needed: ({ record }) => record.value.predecessor !== undefined,
  async run(run) {
    await retirePredecessor(run, "replace");
    // Until now, the old minion may have answered the pings that were meant for the new one.
    run.proof = undefined;
  },
  leaves: ({ record: { value } }) =>
    value.predecessor ? inCloud(value.predecessor).map((thing) => `the old ${thing}`) : [],
};

export function successorBlocked({ cloud, spec }: MachineRun["target"]): string | undefined {
  return cloud.driver.blocksSuccessor
    ? cloud.driver.blocksSuccessor(spec)
    : `${cloud.provider.driver} cannot hold two machines of one name`;
}
