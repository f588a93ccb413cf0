import { type FailureDetails, SalternError } from "../common/errors.js";

/** What to try when a master takes no commands. */
export const WITHOUT_PING =
  "If the master is elsewhere, set `master_access` to reach it by `ssh` or `api`. " +
  "To go without the ping, set `verify: connected` or `verify: none`.";

/** What to try when a master's keys are out of reach. */
export const WITHOUT_KEYS =
  "If the master is elsewhere, set `master_access` to reach it by `ssh` or `api`. " +
  "To have someone else accept the key, set `master_access: none`.";

export function unreachable(message: string, details?: FailureDetails): SalternError {
  return new SalternError("master-unreachable", message, details);
}

/** For a job whose answers were coming over the event bus. */
export function cutOff(label: string, fun: string): SalternError {
  const fix = "See that salt-master is running, and run this again.";
  return unreachable(`The connection to ${label} ended while ${fun} was under way.`, { fix });
}

export function denied(message: string, details?: FailureDetails): SalternError {
  return new SalternError("master-denied", message, details);
}
