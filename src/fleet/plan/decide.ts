import { SalternError } from "../../common/errors.js";
import type { Machine } from "../../drivers/driver.js";
import type { MachineRecord, RecordKey } from "../../store/record.js";
import { isSameHost } from "../identity.js";
import type { Request } from "../machine/run.js";
import { type Found, liveMachine, type Target } from "../machine/target.js";
import type { Baseline } from "./baseline.js";

/** What is to become of one name. */
export interface Decision {
  change: "create" | "resume" | "keep" | "replace" | "refuse";
  /** The machine that is resumed, kept or replaced. */
  machine?: Machine;
  /** Its record. With `create`, that of a machine which is gone, or of another host. */
  record?: MachineRecord;
  /** Where a new record goes. */
  key?: RecordKey;
  /** For a record with no settings last applied. */
  baseline?: Baseline;
  error?: unknown;
  /** A dry run saw that a kept machine's copies of its roots are out of date. */
  staleRoots?: boolean;
  /** A dry run saw that the host is now this other minion. */
  displaces?: string;
}

export function refusal(error: unknown): Decision {
  return { change: "refuse", error };
}

function nameTaken(message: string, fix: string): Decision {
  return refusal(new SalternError("name-taken", message, { fix }));
}

/** Whether to create, resume, keep, replace or refuse. `namesakes` are the machines that the target can mean. */
export function decide(
  { name, cloud, spec }: Target,
  namesakes: readonly Found[],
  { origin, replace }: Pick<Request, "origin" | "replace">,
): Decision {
  const recorded = namesakes.find(({ record }) => record);
  if (recorded?.refusal) return refusal(recorded.refusal);
  const record = recorded?.record;
  const own = recorded && liveMachine(recorded);
  if (record && own && record.status !== "destroying" && (!cloud.existingHosts || isSameHost(record, spec))) {
    const isDue = replace && !record.predecessor;
    return { change: record.status === "unfinished" ? "resume" : isDue ? "replace" : "keep", machine: own, record };
  }

  const taken = namesakes.find(({ inOurPlace }) => inOurPlace);
  if (taken) return refusal(taken.refusal);

  const adopted = cloud.driver.adopts?.(spec);
  const [stranger, ...more] = namesakes
    .flatMap((found) => (found.record ? [] : (liveMachine(found) ?? [])))
    .filter(({ id, labels }) => id !== adopted || labels.token);
  if (!stranger) {
    // A request whose reply was lost may have made a machine that is not listed yet. Its token will find it.
    const inDoubt = record?.status === "unfinished" && !recorded?.machine && record.machineId === undefined;
    return { change: inDoubt ? "resume" : "create", record };
  }
  if (more.length > 0) {
    const ids = [stranger, ...more].map(({ id }) => id).join(", ");
    return nameTaken(
      `${cloud.label} has several machines called ${name}: ${ids}.`,
      "Destroy or rename all but one; saltern -d takes an id.",
    );
  }
  if (origin.map !== undefined || stranger.labels.token) return { change: "keep", machine: stranger };
  return nameTaken(
    `${cloud.label} has a machine called ${name} already (${stranger.id}), which saltern did not make.`,
    "To put a minion on it, use a saltify profile. Otherwise choose another name.",
  );
}
