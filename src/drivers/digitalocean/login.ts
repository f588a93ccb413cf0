import { createHash } from "node:crypto";
import type { SshKey } from "digitalocean-js";
import { type Access, entryFor, forget, type Journal, type Machine, needsLogin, SalternError } from "../kit/index.js";
import type { Account } from "./account.js";
import { orAbsent } from "./failure.js";
import { type Entry, intent } from "./journal.js";
import type { DropletSpec } from "./settings.js";
import type { CallOptions } from "./transport.js";

export function keyNames({ settings: { ssh_key_name, ssh_key_names } }: DropletSpec): string[] {
  return [...new Set(ssh_key_name ? [ssh_key_name, ...ssh_key_names] : ssh_key_names)];
}

export function wantsLoginKey(spec: DropletSpec): boolean {
  return needsLogin(spec) && keyNames(spec).length === 0 && !(spec.settings.ssh_key_file || spec.settings.key_filename);
}

export function loginAddress(machine: Machine, { settings }: DropletSpec): string | undefined {
  return settings.ssh_host ?? (settings.ssh_interface === "private" ? machine.privateIps : machine.publicIps)[0];
}

export function accessTo(machine: Machine, spec: DropletSpec): Access {
  const { ssh_interface, ssh_key_file } = spec.settings;
  const host = loginAddress(machine, spec);
  if (!host) {
    throw new SalternError("no-address", `${machine.name} (${machine.summary.state}) has no ${ssh_interface} address.`);
  }
  return { host, usernames: ["root"], keyFile: ssh_key_file, saltAddress: host };
}

/** DigitalOcean knows a key by this, so it can be found even if the reply to adding it is lost. */
function fingerprintOf(publicKey: string): string {
  const blob = Buffer.from(publicKey.trim().split(/\s+/)[1] ?? "", "base64");
  return createHash("md5")
    .update(blob)
    .digest("hex")
    .replace(/(..)(?!$)/g, "$1:");
}

export function addKey(account: Account, key: SshKey, options: CallOptions, doubtMs?: number): Promise<SshKey> {
  const { signal } = options;
  return account.makeOnce({
    signal,
    doubtMs,
    make: () => account.call(options, ({ keys }) => keys.createNewKey(key)),
    find: () =>
      account.call({ signal }, ({ keys }) => keys.getExistingKey(fingerprintOf(key.public_key))).catch(orAbsent),
  });
}

/** Puts a key that was made for one droplet into the account, and gives its fingerprint. */
export async function lendKey(account: Account, key: SshKey, journal: Journal, signal: AbortSignal): Promise<string> {
  const entry: Entry = { kind: "ssh-key", id: fingerprintOf(key.public_key) };
  const doubtMs = entryFor(journal, entry) && account.consistencyMs;
  await addKey(account, key, { signal, witness: intent(journal, entry) }, doubtMs);
  return entry.id;
}

export async function takeBackKey(
  account: Account,
  entry: Entry,
  { journal, signal }: { journal: Journal; signal: AbortSignal },
  lagMs: number,
): Promise<void> {
  await account.call(account.lagging(signal, lagMs), ({ keys }) => keys.deleteKey(entry.id)).catch(orAbsent);
  await forget(journal, entry);
}
