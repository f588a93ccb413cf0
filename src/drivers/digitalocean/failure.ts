import {
  CloudError,
  codeOf,
  type HttpReply,
  isMapping,
  type Mapping,
  mask,
  messageOf,
  retryAfterMs,
  unanswered,
} from "../kit/index.js";

const LONGEST_RESET_MS = 60_000;
const FIXES: Record<number, string> = {
  401: "Check personal_access_token: it may have expired.",
  403: "Check the token's scopes.",
};
const NOT_THE_API = "Check api_root, which ends in /v2, and any proxy.";

/** DigitalOcean's own "not found". A bare 404 may come from a proxy, and proves nothing. */
export const isNotFound = (error: unknown): boolean => error instanceof CloudError && error.reason === "not_found";
export const isThrottled = (error: CloudError): boolean => error.status === 429;
export const isBusy = (error: CloudError): boolean => error.status === 422 && /pending|locked/i.test(error.message);

export function orAbsent(error: unknown): undefined {
  if (!isNotFound(error)) throw error;
}

export function bodyOf({ body }: HttpReply): Mapping | undefined {
  try {
    const parsed = JSON.parse(body.toString());
    return isMapping(parsed) ? parsed : undefined;
  } catch {
    return undefined;
  }
}

/** Only the limit per minute sends `retry-after`. The hourly one's reset is capped, as the two clocks may differ. */
function throttledFor({ headers }: HttpReply): number | undefined {
  const untilReset = Number(headers["ratelimit-reset"]) * 1000 - Date.now();
  const spent = headers["ratelimit-remaining"] === "0" && untilReset > 0;
  return retryAfterMs(headers["retry-after"]) ?? (spent ? Math.min(untilReset, LONGEST_RESET_MS) : undefined);
}

export function refusal(what: string, reply: HttpReply): CloudError {
  const { status, headers } = reply;
  const { id, message, request_id = headers["x-request-id"] } = bodyOf(reply) ?? {};
  const said = typeof message === "string" ? message.replace(/\.$/, "") : "the reply gives no reason";
  const text = `DigitalOcean refused ${what}: ${said} (HTTP ${status}${request_id ? `, request ${request_id}` : ""}).`;
  return new CloudError(status === 401 ? "cloud-credentials" : "cloud-refused", mask(text), {
    status,
    reason: typeof id === "string" ? id : undefined,
    transient: status >= 500 || status === 408,
    unsure: status >= 500 || status === 408,
    retryAfterMs: status === 429 ? throttledFor(reply) : retryAfterMs(headers["retry-after"]),
    fix: typeof id === "string" || status >= 500 ? FIXES[status] : NOT_THE_API,
  });
}

export function noReply(what: string, error: unknown): CloudError {
  const { transient, unsure } = unanswered(codeOf((error as Error).cause) ?? "");
  return new CloudError("cloud-unreachable", mask(`DigitalOcean did not answer ${what}. ${messageOf(error)}`), {
    reason: unsure ? undefined : "unsent",
    transient,
    unsure,
    fix: unsure ? undefined : "Check api_root, the network and any proxy.",
  });
}

export function strangeReply(what: string): CloudError {
  const message = `The reply to ${what} is not what DigitalOcean's API sends.`;
  return new CloudError("bad-reply", message, { unsure: true, fix: NOT_THE_API });
}
