import { codeOf, messageOf } from "../../common/errors.js";
import type { HttpReply } from "../../common/http.js";
import { mask } from "../../common/secrets.js";
import { type CloudCode, CloudError, type CloudFailure, unanswered } from "./errors.js";
import { retryAfterMs } from "./retry.js";

/** The cloud's own account of a refusal. What is left out follows from the HTTP status. */
export interface Refusal extends CloudFailure {
  message?: string;
  code?: CloudCode;
  requestId?: string;
}

export interface Wording {
  /** For messages, such as `DigitalOcean`. */
  title: string;
  /** What the user can try for each kind of failure. That for `bad-reply` also serves any reply that is not the API's. */
  fixes?: Partial<Record<CloudCode, string>>;
}

const BY_STATUS: Record<number, CloudCode> = {
  401: "cloud-credentials",
  403: "cloud-permission",
  429: "cloud-throttled",
};

export function refusal(
  { title, fixes }: Wording,
  what: string,
  reply: HttpReply,
  own: Refusal | undefined,
): CloudError {
  const { status, headers } = reply;
  const { message, code = BY_STATUS[status] ?? "cloud-refused", requestId, ...details } = own ?? {};
  const said = message?.trim().replace(/\.$/, "") || "the reply gives no reason";
  const text = `${title} refused ${what}: ${said} (HTTP ${status}${requestId ? `, request ${requestId}` : ""}).`;
  const failed = code === "cloud-refused" && !details.notFound && (status >= 500 || status === 408);
  return new CloudError(code, mask(text), {
    ...details,
    status,
    transient: details.transient ?? failed,
    unsure: details.unsure ?? failed,
    retryAfterMs: details.retryAfterMs ?? retryAfterMs(headers["retry-after"]),
    fix: details.fix ?? fixes?.[own || status >= 500 || status in BY_STATUS ? code : "bad-reply"],
  });
}

export function noReply({ title, fixes }: Wording, what: string, error: unknown): CloudError {
  const reason = codeOf((error as Error).cause) ?? "";
  const { transient, unsure } = unanswered(reason);
  const message = mask(`${title} did not answer ${what}. ${messageOf(error)}`);
  const fix = unsure ? undefined : fixes?.["cloud-unreachable"];
  return new CloudError("cloud-unreachable", message, { reason, transient, unsure, fix });
}

export function strangeReply({ title, fixes }: Wording, what: string): CloudError {
  const message = `The reply to ${what} is not what ${title}'s API sends.`;
  return new CloudError("bad-reply", message, { unsure: true, fix: fixes?.["bad-reply"] });
}
