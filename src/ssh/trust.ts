import { readFileSync } from "node:fs";
import { codeOf, messageOf, SalternError } from "../common/errors.js";
import type { HostKeyMemory, Target } from "./host.js";
import { fingerprintOf, keyIn, lookUpKnownHosts } from "./known-hosts.js";
import { type Hop, nameOf } from "./route.js";

/** Marks a remembered key that a cloud vouched for, since a console's output does not last. */
const VOUCHED = " vouched";

/** What is known of one server's host key, gathered before it is dialled. */
export interface Trust {
  /** The keys that would do, so that the server is asked for one of their types. */
  expected: string[];
  /** Why `key` must be refused, or `undefined` if it will do. */
  objection(key: string): SalternError | undefined;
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

export async function trustIn(
  hop: Hop,
  memory: HostKeyMemory,
  askCloud: Target["hostKeys"],
  signal: AbortSignal,
): Promise<Trust> {
  if (hop.policy === "off") return { expected: [], objection: () => undefined, remember: async () => {} };
  const strict = hop.policy === "strict";
  const listed = lookUpKnownHosts(hop.knownHostsFiles.map(readKnownHosts).join("\n"), hop.knownAs);
  const stored = await memory.get(hop.identity, signal);
  const remembered = keysIn(strict ? stored.filter((line) => line.endsWith(VOUCHED)) : stored);
  const vouched = strict && askCloud && remembered.length === 0 ? keysIn(await askCloud(signal)) : [];
  const own = [...vouched, ...remembered];
  // The user's file has the last word, unless it may speak of an earlier machine at this address.
  const [first, second] = hop.reusedAddress ? [own, strict ? listed.trusted : []] : [listed.trusted, own];
  const expected = first.length > 0 ? first : second;

  return {
    expected,
    objection(key) {
      if (listed.revoked.includes(key)) return revoked(hop, key);
      if (expected.includes(key)) return undefined;
      if (strict && askCloud && own.length === 0) return unpublished(hop, key);
      if (expected.length > 0) return changed(hop, key, expected, expected === listed.trusted);
      return strict ? unknown(hop, key) : undefined;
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
  return `add this line to ${hop.knownHostsFiles[0]}: ${hop.knownAs[0]} ${key}`;
}

function changed(hop: Hop, key: string, expected: string[], byFile: boolean): SalternError {
  const source = byFile ? `${hop.knownHostsFiles.join(" or ")} lists` : "it was known by";
  const keys = `it shows ${fingerprintOf(key)}, but ${source} ${expected.map(fingerprintOf).join(", ")}`;
  const wayOut = hop.reusedAddress ? "set host_key_policy: off for it" : howToTrust(hop, key);
  return new SalternError("ssh-host-key-changed", `The host key of ${nameOf(hop)} has changed: ${keys}.`, {
    fix: `Nothing was sent to it. If you know that the host was reinstalled, ${wayOut}`,
  });
}

function unknown(hop: Hop, key: string): SalternError {
  const message = `The host key of ${nameOf(hop)}, ${fingerprintOf(key)}, is not known, and host_key_policy is strict.`;
  return new SalternError("ssh-host-key-unknown", message, { fix: `If it is the right key, ${howToTrust(hop, key)}` });
}

function unpublished(hop: Hop, key: string): SalternError {
  const message = `The cloud has published no host key for ${nameOf(hop)}, and host_key_policy is strict.`;
  return new SalternError("ssh-host-key-unpublished", message, {
    fix: `Use an image that prints its keys on the console or, if ${fingerprintOf(key)} is right, ${howToTrust(hop, key)}`,
  });
}

function revoked(hop: Hop, key: string): SalternError {
  const message = `The host key of ${nameOf(hop)}, ${fingerprintOf(key)}, is marked @revoked.`;
  return new SalternError("ssh-host-key-revoked", message, { fix: "Give the host a new key." });
}
