import type { MachineRecord } from "../../store/record.js";
import type { OnError } from "../api.js";

/** How things stand with a machine when one of its steps has failed. */
export interface Failure {
  status: MachineRecord["status"];
  /** It is a host that existed before, and not a machine that we asked a cloud for. */
  existingHost: boolean;
  /** An earlier run began it. */
  resumed: boolean;
  /** This run has written its record. */
  recorded: boolean;
  /** This run has begun to change the host or a master. */
  deploying: boolean;
  /** Its minion was proved to work. */
  proved: boolean;
  /** It failed only because the master could not be asked, which says nothing of the minion. */
  masterUnreachable: boolean;
  lockLost: boolean;
}

/**
 * - `report`: nothing is half done.
 * - `abandon`: another run may be at work on it, so list what exists and touch nothing.
 * - `keepAll`: keep all of it, key included.
 * - `keepMachine`: keep the machine for a rerun, and withdraw its key and the uploads.
 * - `undo`: put back what was there before.
 */
export type Response = "report" | "abandon" | "keepAll" | "keepMachine" | "undo";

export function respondTo(failure: Failure, onError: OnError): Response {
  const { status, existingHost, resumed, recorded, deploying, proved, masterUnreachable, lockLost } = failure;
  if (status === "finished" || (!resumed && !recorded)) return "report";
  if (lockLost) return "abandon";
  if (masterUnreachable) return "keepAll";
  // A host that was a minion before this run is not this run's to remove.
  if (onError === "destroy" && (deploying || resumed || !existingHost)) return "undo";
  if (status === "verified" || proved || (resumed && !deploying)) return "keepAll";
  return onError === "keep" || (resumed && !existingHost) ? "keepMachine" : "undo";
}
