import { readFile } from "node:fs/promises";
import type * as z from "zod";
import { messageOf } from "../../common/errors.js";
import type { HttpRequest } from "../../common/http.js";
import type { WaitOptions } from "../../common/wait.js";
import type { ProviderSpec } from "../../config/config.js";
import { duration, flag, localPath } from "../../config/kinds.js";
import type { MachineSettings } from "../../config/settings.js";
import { settingError } from "./findings.js";
import type { Patience } from "./intent.js";

type Seconds = z.ZodDefault<z.ZodNumber>;

/** The two settings that the kit's waits go by. Spread them into the driver's own. */
export function patienceSettings(
  title: string,
  consistencySeconds = 60,
): { api_timeout: Seconds; consistency_timeout: Seconds } {
  return {
    api_timeout: duration(`How long one call to ${title} is retried while it is failing.`).default(120),
    consistency_timeout: duration(`How long ${title} may take to show what it has just made.`).default(
      consistencySeconds,
    ),
  };
}

/** A driver that has no such settings is taken to show its changes at once. */
export function patienceOf(settings: object): Patience {
  const { api_timeout = 120, consistency_timeout = 0 } = settings as Record<string, number | undefined>;
  return { apiMs: api_timeout * 1000, consistencyMs: consistency_timeout * 1000 };
}

/** The limits that the user's settings put on a wait. */
export function waitingOf(settings: MachineSettings, signal: AbortSignal): WaitOptions {
  const { wait_for_ip_timeout, wait_for_ip_interval } = settings;
  return { timeoutMs: wait_for_ip_timeout * 1000, maxIntervalMs: wait_for_ip_interval * 1000, signal };
}

/** For an API that users run themselves, often with a certificate of their own. */
export const tlsSettings = {
  verify_ssl: flag("Check the API's certificate. Prefer `ca_file` to turning this off.").default(true),
  ca_file: localPath("The certificate authority to trust for the API, in PEM.").optional(),
};

/** What `tlsSettings` mean for a `RestClient`. */
export async function tlsOf(
  provider: ProviderSpec<{ verify_ssl: boolean; ca_file?: string }>,
): Promise<Pick<HttpRequest, "ca" | "tls">> {
  const { verify_ssl, ca_file } = provider.settings;
  const tls = verify_ssl ? undefined : { rejectUnauthorized: false };
  if (!ca_file) return { tls };
  const bad = (message: string) => settingError(provider, "ca_file", message, "Give a PEM certificate.");
  const ca = await readFile(ca_file, "utf8").catch((error) => {
    throw bad(`Cannot read ca_file: ${messageOf(error)}.`);
  });
  if (!ca.includes("CERTIFICATE-----")) throw bad(`${ca_file} holds no certificate.`);
  return { ca, tls };
}
