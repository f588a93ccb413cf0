import { stat } from "node:fs/promises";
import { join } from "node:path";
import { sha256 } from "../common/digest.js";
import { messageOf, SalternError } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { readIfPresent, writeAtomic } from "../common/files.js";
import { httpRequest } from "../common/http.js";
import type { MachineSettings } from "../config/settings.js";

const RELEASES = "https://github.com/saltstack/salt-bootstrap/releases";
const FRESH_MS = 24 * 60 * 60 * 1000;
const FIX = "Put a copy of bootstrap-salt.sh in cloud.deploy.d, or set bootstrap_script_url.";

export type BootstrapSource = Pick<MachineSettings, "bootstrap_script_url" | "bootstrap_version" | "bootstrap_sha256">;

export function bootstrapUrl({ bootstrap_script_url, bootstrap_version: version }: BootstrapSource): string {
  const release = version ? `download/v${encodeURIComponent(version.replace(/^v/, ""))}` : "latest/download";
  return bootstrap_script_url ?? `${RELEASES}/${release}/bootstrap-salt.sh`;
}

/** `ifAbsent` is the advice for a file that the server does not have. */
async function download(start: string, signal: AbortSignal, ifAbsent = FIX): Promise<Buffer> {
  const failed = (why: string, cause?: unknown, fix = FIX): SalternError =>
    new SalternError("download-failed", `Could not download ${start}. ${why}`, { fix, cause });
  let url = start;
  for (let hops = 0; hops < 10; hops++) {
    const { status, headers, body } = await httpRequest(url, { timeoutMs: 60_000, signal }).catch((cause) => {
      signal.throwIfAborted();
      throw failed(messageOf(cause), cause);
    });
    if (status === 200) return body;
    if (status === 404) throw failed("The server answered HTTP 404.", undefined, ifAbsent);
    if (status < 300 || status >= 400 || !headers.location) throw failed(`The server answered HTTP ${status}.`);
    const next = new URL(headers.location, url).href;
    if (url.startsWith("https:") && !next.startsWith("https:")) throw failed("It redirects to plain HTTP.");
    url = next;
  }
  throw failed("It redirects too often.");
}

async function publishedDigest(url: string, signal: AbortSignal): Promise<string> {
  const address = new URL(url);
  address.pathname += ".sha256";
  const published = await download(address.href, signal, "Set bootstrap_sha256 to the script's digest.");
  const digest = /^\s*([0-9a-f]{64})(\s|$)/i.exec(published.toString())?.[1];
  if (digest) return digest;
  throw new SalternError("bad-digest", `${address} holds no SHA-256 digest.`, { fix: "Set bootstrap_sha256." });
}

/** The script, checked against `bootstrap_sha256` or else the digest that is published beside it. */
export async function downloadBootstrap(source: BootstrapSource, signal: AbortSignal): Promise<string> {
  const url = bootstrapUrl(source);
  const byVersion = source.bootstrap_version && !source.bootstrap_script_url;
  // The script comes first, so that a release that does not exist is not blamed on its digest.
  const script = await download(url, signal, byVersion ? `Set bootstrap_version to one of ${RELEASES}.` : FIX);
  const wanted = source.bootstrap_sha256 ?? (await publishedDigest(url, signal));
  if (sha256(script) === wanted.toLowerCase()) return script.toString();
  throw new SalternError("bad-digest", `${url} has the SHA-256 digest ${sha256(script)}, and not ${wanted}.`, {
    fix: source.bootstrap_sha256
      ? "Set bootstrap_version to the release that has this digest, or correct bootstrap_sha256."
      : "Nothing was run. Try again; if it stays so, do not trust this source.",
  });
}

/** A pinned script is downloaded once. The latest is downloaded again after a day, if it can be. */
export async function cachedBootstrap(
  source: BootstrapSource,
  { stateDir, report, signal }: { stateDir: string; report: Reporter; signal: AbortSignal },
): Promise<{ path: string; text: string }> {
  const path = join(stateDir, "cache", `bootstrap-salt-${sha256(bootstrapUrl(source)).slice(0, 16)}.sh`);
  const [text, noted] = await Promise.all([readIfPresent(path), readIfPresent(`${path}.sha256`)]);
  const whole = text !== undefined && sha256(text) === (source.bootstrap_sha256?.toLowerCase() ?? noted);
  const pinned = source.bootstrap_sha256 ?? source.bootstrap_version;
  if (whole && (pinned || Date.now() - (await stat(path)).mtimeMs < FRESH_MS)) return { path, text };
  try {
    const fresh = await downloadBootstrap(source, signal);
    await writeAtomic(path, fresh);
    await writeAtomic(`${path}.sha256`, sha256(fresh));
    return { path, text: fresh };
  } catch (error) {
    if (!whole || !(error instanceof SalternError) || error.code !== "download-failed") throw error;
    const message = `${error.message} The copy from an earlier run is used.`;
    report({ type: "warning", problem: { code: "stale-bootstrap", message } });
    return { path, text };
  }
}
