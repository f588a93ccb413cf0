import { SalternError } from "../../common/errors.js";
import { hasWorkLeft } from "../../deploy/after/index.js";
import type { Machine } from "../../drivers/driver.js";
import type { MachineRecord } from "../../store/record.js";
import { progressOf } from "../machines/saved-record.js";
import type { Subject } from "../machines/subject.js";
import { isRecordOf } from "../machines/survey.js";

/** What is to become of one name. */
export interface Decision {
  change: "create" | "resume" | "keep" | "refuse";
  /** The machine that is resumed or kept. */
  machine?: Machine;
  /** Its record. With `create`, one whose machine is gone, and that has to be cleared away first. */
  record?: MachineRecord;
  error?: unknown;
  /** A dry run saw that a kept machine's copies of its roots are out of date. */
  staleRoots?: boolean;
}

export function refusal(error: unknown): Decision {
  return { change: "refuse", error };
}

export function hasStepsLeft({ cloud, spec }: Subject, record: MachineRecord | undefined): boolean {
  // A host is given a new record, but a cloud machine that has none is only verified.
  if (!record && !cloud.existingHosts) return false;
  // Whether a host's copies of these are current, only the host can tell.
  const settings = { ...spec.settings, file_roots: undefined, pillar_roots: undefined };
  return record?.status === "verified" || hasWorkLeft({ ...spec, settings }, progressOf(record));
}

/** The table of names, as far as a record and a listing decide it. A map takes another's machine as its own. */
export function decide(
  { name, cloud, spec }: Subject,
  record: MachineRecord | undefined,
  machines: readonly Machine[],
  inMap: boolean,
): Decision {
  if (cloud.existingHosts)
    return { record, change: !record ? "create" : record.status === "unfinished" ? "resume" : "keep" };

  const own = record && machines.find((machine) => isRecordOf(record, machine));
  if (own && own.phase !== "gone" && record.status !== "destroying") {
    return { change: record.status === "unfinished" ? "resume" : "keep", machine: own, record };
  }
  const adopted = cloud.driver.adopts?.(spec);
  const [namesake, ...more] = machines.filter(
    (machine) =>
      machine.name === name &&
      machine.phase !== "gone" &&
      machine !== own &&
      (machine.id !== adopted || machine.labels.token),
  );
  if (!namesake) {
    // A request whose reply was lost may have made a machine that is not listed yet. Its token will find it.
    const inDoubt = record?.status === "unfinished" && !own && record.machineId === undefined;
    return { change: inDoubt ? "resume" : "create", record };
  }
  if (more.length > 0) {
    const ids = [namesake, ...more].map(({ id }) => id).join(", ");
    const fix = "Destroy or rename all but one; saltern -d takes an id.";
    return refusal(
      new SalternError("name-taken", `${cloud.label} has several machines called ${name}: ${ids}.`, { fix }),
    );
  }
  if (inMap || namesake.labels.token) return { change: "keep", machine: namesake };
  const message = `${cloud.label} has a machine called ${name} already (${namesake.id}), which saltern did not make.`;
  const fix = "To put a minion on it, use a saltify profile. Otherwise choose another name.";
  return refusal(new SalternError("name-taken", message, { fix }));
}
