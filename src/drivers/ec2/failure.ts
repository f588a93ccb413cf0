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
const CLOCK = /^RequestExpired$/;
const NOT_ALLOWED = /^(UnauthorizedOperation|AccessDenied)$/;

interface SdkError extends Error {
  $fault?: string;
  $metadata?: { httpStatusCode?: number; requestId?: string; clockSkewCorrected?: boolean };
  $response?: { statusCode?: number; headers?: Record<string, string>; text?: string };
}

function noReply(error: SalternError, what: string, who: string): CloudError {
  const reason = codeOf(error.cause) ?? error.code;
  const fix = "Check the network, the proxy variables, and the provider's location and endpoint.";
  const message = `${who} did not answer the request for ${what}. ${error.message}`;
  return new CloudError("cloud-unreachable", message, { reason, ...unanswered(reason), fix });
}

const DIAGNOSES: [reason: RegExp, code: CloudCode, fix?: string][] = [
  [BAD_CREDENTIALS, "cloud-credentials", "Check the provider's id and key, and that the region is enabled."],
  [CLOCK, "cloud-credentials", "Check this machine's clock, and that temporary credentials have not expired."],
  [NOT_ALLOWED, "cloud-permission", "Allow the call in the IAM policy: docs/drivers/ec2.md lists all."],
  [THROTTLED, "cloud-throttled"],
];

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
  const [, code = "cloud-refused", fix] = DIAGNOSES.find(([pattern]) => pattern.test(reason)) ?? [];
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
