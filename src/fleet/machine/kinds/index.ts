import type { Destroyed } from "../../../drivers/driver.js";
import type { MachineRun } from "../run.js";
import { adopted, made } from "./cloud-machine.js";
import { existingHost } from "./existing-host.js";

/** Why a machine is let go: its create is undone, it is found gone, it is destroyed, or a successor takes over. */
export type ReleaseReason = "rollback" | "clear" | "destroy" | "replace";

export interface Released extends Destroyed {
  /** There was nothing of ours to remove. */
  untouched?: boolean;
  /** Only an earlier undo was finished. The machine itself stays. */
  stays?: boolean;
}

/** What differs between a machine that we made, one that we adopted, and an existing host. */
export interface MachineKind {
  /** Whether the machine is still there after this run is undone. */
  outlivesUndo(run: MachineRun): boolean;
  /** Logs in, and throws unless the host that answers is this machine. */
  logIn(run: MachineRun): Promise<void>;
  /** Every rollback, clear, `-d`, `--hard`, `reap` and `replace` ends here. */
  release(run: MachineRun, why: ReleaseReason): Promise<Released>;
}

export function kindOf({ target, record }: MachineRun): MachineKind {
  if (target.cloud.existingHosts) return existingHost;
  return record.value.adopted ? adopted : made;
}
