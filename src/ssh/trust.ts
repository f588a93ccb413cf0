import { existsSync, readFileSync } from "node:fs";
import { codeOf, messageOf, SalternError } from "../common/errors.js";
import type { Problem } from "../common/problem.js";
import { invalidConfig } from "./config-file.js";
import type { HostKeyMemory, Target } from "./host.js";
import { fingerprintOf, keyIn, lookUpKnownHosts, rsaBitsOf } from "./known-hosts.js";
import { type Hop, nameOf } from "./route.js";

/** Marks a remembered key that a cloud vouched for, since a console's output does not last. */
const VOUCHED = " vouched";
const STRICT = "host_key_policy is strict, or StrictHostKeyChecking is on";

/** What is known of one server's host key, gathered before it is dialled. */
export interface Trust {
  /** The keys that would do, so that the server is asked for one of their types. */
  expected: string[];
  /** Why `key` must be refused, or `undefined` if it will do. */
  objection(key: string): SalternError | undefined;
  /** For a changed key that `StrictHostKeyChecking no` lets pass. */
  warning(key: string): Problem | undefined;
  /** Called once a login has worked. A machine may still change its keys early in its first boot. */
  remember(key: string, signal: AbortSignal): Promise<void>;
}

export function readKnownHosts(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (cause) {
    if (codeOf(cause) === "ENOENT") return "";
    throw new SalternError("known-hosts-unreadable", `${file} cannot be read: ${messageOf(cause)}.`, {
      fix: "Set known_hosts_file to a file that this user may read.",
    });
  }
}

/** As for ssh, a `RevokedHostKeys` file that cannot be read lets no host pass. */
function readRevokedKeys(file: string): string[] {
  try {
    const text = readFileSync(file, "utf8");
    if (text.startsWith("SSHKRL")) throw new Error("saltern reads a list of public keys, and not a KRL");
    return keysIn(text.split("\n"));
  } catch (cause) {
    throw invalidConfig(`RevokedHostKeys ${file}`, messageOf(cause));
  }
}

export async function trustIn(
  hop: Hop,
  memory: HostKeyMemory,
  askCloud: Target["hostKeys"],
  signal: AbortSignal,
): Promise<Trust> {
  if (hop.policy === "off") {
    return { expected: [], objection: () => undefined, warning: () => undefined, remember: async () => {} };
  }
  const strict = hop.policy === "strict";
  const listed = lookUpKnownHosts(hop.knownHostsFiles.map(readKnownHosts).join("\n"), hop.knownAs);
  const revokedKeys = [...listed.revoked, ...(hop.revokedKeysFile ? readRevokedKeys(hop.revokedKeysFile) : [])];
  const stored = await memory.get(hop.identity, signal);
  const remembered = keysIn(strict ? stored.filter((line) => line.endsWith(VOUCHED)) : stored);
  const vouched = askCloud && remembered.length === 0 ? keysIn(await askCloud(signal)) : [];
  const own = [...vouched, ...remembered];
  // The user's file has the last word, unless it may speak of an earlier machine at this address.
  const [first, second] = hop.reusedAddress ? [own, strict ? listed.trusted : []] : [listed.trusted, own];
  const expected = first.length > 0 ? first : second;
  // A console goes on showing the keys of the first boot, so the user can name a later one.
  const isKnown = (key: string): boolean =>
    expected.includes(key) || (vouched.length > 0 && listed.trusted.includes(key));
  const change = (key: string): SalternError | undefined => {
    if (expected.length === 0 || isKnown(key)) return undefined;
    return changed(hop, key, expected, vouched.length > 0 ? "cloud" : expected === listed.trusted ? "file" : "memory");
  };

  return {
    expected,
    objection(key) {
      if (revokedKeys.includes(key)) return revoked(hop, key);
      if ((rsaBitsOf(key) ?? Number.POSITIVE_INFINITY) < (hop.leastRsaBits ?? 0)) return tooShort(hop, key);
      if (isKnown(key) || hop.policy === "warn") return undefined;
      if (strict && askCloud && own.length === 0) return unpublished(hop, key);
      return change(key) ?? (strict ? unknown(hop, key) : undefined);
    },
    warning(key) {
      const error = change(key);
      const fix = "StrictHostKeyChecking is off for it, so the login went ahead, with no password.";
      return error && { code: error.code, message: error.message, fix };
    },
    async remember(key, signal) {
      if (remembered.includes(key)) return;
      await memory.set(hop.identity, [vouched.includes(key) ? key + VOUCHED : key], signal);
    },
  };
}

function keysIn(lines: string[]): string[] {
  return lines.flatMap((line) => keyIn(line) ?? []);
}

function howToTrust(hop: Hop, key: string): string {
  return `add this line to ${hop.knownHostsFiles[0] ?? "a known_hosts_file"}:\n${hop.knownAs[0]} ${key}`;
}

function changed(hop: Hop, key: string, expected: string[], by: "cloud" | "file" | "memory"): SalternError {
  const files = hop.knownHostsFiles.filter((file) => existsSync(file)).join(" or ");
  const source = { cloud: "its cloud publishes", file: `${files} lists`, memory: "it was known by" }[by];
  const keys = `it shows ${fingerprintOf(key)}, but ${source} ${expected.map(fingerprintOf).join(", ")}`;
  const wayOut = hop.reusedAddress && by === "memory" ? "set host_key_policy: off for it" : howToTrust(hop, key);
  return new SalternError("ssh-host-key-changed", `The host key of ${nameOf(hop)} has changed: ${keys}.`, {
    fix: `Nothing was sent to it. If you know that the host was reinstalled, ${wayOut}`,
  });
}

function unknown(hop: Hop, key: string): SalternError {
  const message = `The host key of ${nameOf(hop)}, ${fingerprintOf(key)}, is not known, and ${STRICT}.`;
  return new SalternError("ssh-host-key-unknown", message, { fix: `If it is the right key, ${howToTrust(hop, key)}` });
}

function unpublished(hop: Hop, key: string): SalternError {
  const message = `The cloud has published no host key for ${nameOf(hop)}, and ${STRICT}.`;
  return new SalternError("ssh-host-key-unpublished", message, {
    fix: `Use an image that prints its keys on the console or, if ${fingerprintOf(key)} is right, ${howToTrust(hop, key)}`,
  });
}

function tooShort(hop: Hop, key: string): SalternError {
  const message = `The RSA host key of ${nameOf(hop)} has ${rsaBitsOf(key)} bits, and RequiredRSASize is ${hop.leastRsaBits}.`;
  return new SalternError("ssh-host-key-too-short", message, { fix: "Give the host a new key." });
}

function revoked(hop: Hop, key: string): SalternError {
  const message = `The host key of ${nameOf(hop)}, ${fingerprintOf(key)}, is marked as revoked.`;
  return new SalternError("ssh-host-key-revoked", message, { fix: "Give the host a new key." });
}
