import { type FailureDetails, SalternError } from "../../common/errors.js";

const NEVER_CONNECTED = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|ENETUNREACH)$/;
const BAD_TLS = /CERT|^UNABLE_TO_|^ERR_TLS_|^ERR_SSL_WRONG_VERSION|^EPROTO$/;

/** What can go wrong at any cloud. docs/drivers/plug-ins.md says what each means. */
export type CloudCode =
  | "cloud-credentials"
  | "cloud-permission"
  | "cloud-throttled"
  | "cloud-unreachable"
  | "cloud-refused"
  | "bad-reply"
  | "outcome-unknown"
  | "not-in-cloud"
  | "ambiguous-name"
  | "action-failed"
  | "location-changed"
  | "machine-failed"
  | "machine-gone"
  | "machine-stopped"
  | "no-address"
  | "no-interface"
  | "volume-failed"
  | "termination-protected"
  | "not-destroyed"
  | "timeout";

export interface CloudFailure extends FailureDetails {
  /** The cloud's own name for it, such as `InvalidVolume.NotFound`. */
  reason?: string;
  status?: number;
  /** The cloud itself says that the thing is not there. A bare 404 may come from a proxy, and proves nothing. */
  notFound?: boolean;
  /** Asking again may succeed: throttling, a server error, no reply. */
  transient?: boolean;
  /** The cloud may have carried out the request all the same. */
  unsure?: boolean;
  retryAfterMs?: number;
}

/** Something that a cloud refused, did not answer, or failed to do. */
export class CloudError extends SalternError {
  override name = "CloudError";
  declare readonly code: CloudCode;
  readonly reason: string;
  readonly status: number | undefined;
  readonly notFound: boolean;
  readonly transient: boolean;
  readonly unsure: boolean;
  readonly retryAfterMs: number | undefined;

  constructor(code: CloudCode, message: string, failure: CloudFailure = {}) {
    super(code, message, failure);
    this.reason = failure.reason ?? "";
    this.status = failure.status;
    this.notFound = failure.notFound ?? false;
    this.transient = failure.transient ?? false;
    this.unsure = failure.unsure ?? false;
    this.retryAfterMs = failure.retryAfterMs;
  }
}

/** For a `catch`: the cloud's "not found" gives `undefined`, and all else is thrown again. */
export function orAbsent(error: unknown): undefined {
  if (!(error instanceof CloudError && error.notFound)) throw error;
}

/** True if `error` is the cloud's answer, and its `reason` matches. */
export function refusedWith(error: unknown, reason: RegExp): boolean {
  return error instanceof CloudError && reason.test(error.reason);
}

/** For a `catch`: the matching answer gives `undefined`, and all else is thrown again. */
export function allow(reason: RegExp): (error: unknown) => undefined {
  return (error) => {
    if (!refusedWith(error, reason)) throw error;
  };
}

/** What follows from the system's code for a request that had no reply. */
export function unanswered(code: string): { transient: boolean; unsure: boolean } {
  const transient = !BAD_TLS.test(code);
  return { transient, unsure: transient && !NEVER_CONNECTED.test(code) };
}
