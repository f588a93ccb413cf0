import { type CloudError, type HttpReply, patienceOf, type Reporter, RestClient, retryAfterMs } from "../kit/index.js";
import type { ProviderSettings } from "./settings.js";

const LONGEST_RESET_MS = 60_000;

export const isBusy = (error: CloudError): boolean => error.status === 422 && /pending|locked/i.test(error.message);

/** Only the limit per minute sends `retry-after`. The hourly one's reset is capped, as the two clocks may differ. */
function throttledFor({ headers }: HttpReply): number | undefined {
  const untilReset = Number(headers["ratelimit-reset"]) * 1000 - Date.now();
  const spent = headers["ratelimit-remaining"] === "0" && untilReset > 0;
  return retryAfterMs(headers["retry-after"]) ?? (spent ? Math.min(untilReset, LONGEST_RESET_MS) : undefined);
}

export function restClient(settings: ProviderSettings, report: Reporter): RestClient {
  return new RestClient({
    title: "DigitalOcean",
    url: settings.api_root,
    apiMs: patienceOf(settings).apiMs,
    report,
    headers: () => ({
      authorization: `Bearer ${settings.personal_access_token.trim()}`,
      "content-type": "application/json",
    }),
    readError({ id, message, request_id }, reply) {
      if (typeof id !== "string") return undefined;
      return {
        reason: id,
        notFound: id === "not_found",
        message: typeof message === "string" ? message : undefined,
        requestId: (request_id ?? reply.headers["x-request-id"]) as string | undefined,
        retryAfterMs: reply.status === 429 ? throttledFor(reply) : undefined,
      };
    },
    fixes: {
      "cloud-credentials": "Check personal_access_token: it may have expired.",
      "cloud-permission":
        "Check the token's scopes against docs/drivers/digitalocean.md. A create needs account:read and droplet:update.",
      "cloud-unreachable": "Check api_root, the network and any proxy.",
      "bad-reply": "Check api_root, which ends in /v2, and any proxy.",
    },
  });
}
