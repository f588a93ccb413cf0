import {
  type CloudCode,
  CloudError,
  codeOf,
  mask,
  messageOf,
  retryAfterMs,
  SalternError,
  unanswered,
} from "../kit/index.js";

export const THROTTLED = /^(RequestLimitExceeded|Throttling|ThrottlingException|RequestThrottled|HTTP 429)$/;
export const NO_CAPACITY = /^Insufficient\w*Capacity$/;
export const NOT_FOUND = /\.(NotFound|Unavailable)$/;
const BAD_CREDENTIALS = /^(AuthFailure|InvalidClientTokenId|SignatureDoesNotMatch|ExpiredToken|InvalidAccessKeyId)$/;
const NOT_ALLOWED = /^(UnauthorizedOperation|AccessDenied)$/;

interface SdkError extends Error {
  $fault?: string;
  $metadata?: { httpStatusCode?: number; requestId?: string; clockSkewCorrected?: boolean };
  $response?: { statusCode?: number; headers?: Record<string, string>; text?: string };
}

/** True if `error` is EC2's answer, and its code matches. */
export function refusedWith(error: unknown, reason: RegExp): boolean {
  return error instanceof CloudError && reason.test(error.reason);
}

/** For a `catch`: the matching answer gives `undefined`, and all else is thrown again. */
export function allow(reason: RegExp): (error: unknown) => undefined {
  return (error) => {
    if (!refusedWith(error, reason)) throw error;
  };
}

function noReply(error: SalternError, what: string, who: string): CloudError {
  const reason = codeOf(error.cause) ?? error.code;
  const fix = "Check the network, the proxy variables, and the provider's location and endpoint.";
  const message = `${who} did not answer the request for ${what}. ${error.message}`;
  return new CloudError("cloud-unreachable", message, { reason, ...unanswered(reason), fix });
}

function diagnosis(reason: string): { code: CloudCode; fix?: string } {
  if (BAD_CREDENTIALS.test(reason)) {
    return { code: "cloud-credentials", fix: "Check the provider's id and key, and that the region is enabled." };
  }
  if (reason === "RequestExpired") {
    return {
      code: "cloud-credentials",
      fix: "Check this machine's clock, and that temporary credentials have not expired.",
    };
  }
  if (NOT_ALLOWED.test(reason)) {
    return { code: "cloud-permission", fix: "Allow the call in the IAM policy: docs/drivers/ec2.md lists all." };
  }
  return { code: THROTTLED.test(reason) ? "cloud-throttled" : "cloud-refused" };
}

/** The SDK's error in our terms. It is not kept as the cause, since it can hold the signed request. */
export function asCloudError(thrown: unknown, what: string, who = "EC2"): CloudError {
  if (thrown instanceof CloudError) return thrown;
  if (thrown instanceof SalternError) return noReply(thrown, what, who);
  const { name, $metadata, $response, $fault } = thrown as SdkError;
  const status = $metadata?.httpStatusCode ?? $response?.statusCode;
  const said = mask(messageOf(thrown)).split("\n")[0]?.replace(/\.$/, "");
  if (status === undefined) return new CloudError("cloud-refused", `Could not ask ${who} for ${what}: ${said}.`);
  const known = $fault && name !== "Unknown";
  const reason = known ? name : `HTTP ${status}`;
  const turnedAway = THROTTLED.test(reason) || NO_CAPACITY.test(reason) || status === 429;
  // Under 300, the reply was cut short or garbled.
  const unsure = !turnedAway && (status >= 500 || status < 300);
  const requestId = $metadata?.requestId ?? /<RequestID>([^<]+)/i.exec($response?.text ?? "")?.[1];
  const { code, fix } = diagnosis(reason);
  const message = `${who} refused ${what}: ${known ? said : "the reply is not one of its own"} (${reason}${requestId ? `, request id ${requestId}` : ""}).`;
  return new CloudError(code, message, {
    reason,
    status,
    unsure,
    fix,
    // The SDK has taken AWS's time from the refusal, and signs the next attempt with it.
    transient: turnedAway || unsure || (code === "cloud-credentials" && $metadata?.clockSkewCorrected === true),
    retryAfterMs: retryAfterMs($response?.headers?.["retry-after"]),
  });
}
