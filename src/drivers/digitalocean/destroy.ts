import type { Droplet } from "digitalocean-js";
import { codeOf, entries, entryFor, orAbsent, type Removal, type Resource } from "../kit/index.js";
import type { Account } from "./account.js";
import { allKeys } from "./catalog.js";
import { dnsNameFor, hasDomain, recordEntries, removeRecord, taggedDnsName } from "./dns.js";
import { loginKeyName } from "./login.js";
import { addressesOf } from "./machine.js";
import { reservedIpsOf } from "./reserved-ips.js";

export async function remove(account: Account, { id }: Droplet, { request, output }: Removal<Droplet>): Promise<void> {
  await account.send("DELETE", `/droplets/${id}`, account.whenFree(request.signal)).catch(orAbsent);
  Object.assign(output, { id, state: "destroyed" });
}

/** Warns, and gives `undefined`, if the token lacks the scope for something that a destroy can do without. */
function unlessDenied(account: Account, { name }: Droplet, what: string, scope: string): (error: unknown) => undefined {
  return (error) => {
    if (codeOf(error) !== "cloud-permission") throw error;
    const message = `The token may not read ${what}, so any DNS records of ${name} that saltern did not note stay.`;
    const problem = { code: "dns-not-checked", message, fix: `Give it the scope ${scope}.` };
    account.report({ type: "warning", machine: name, problem });
  };
}

/** The records that the droplet's tags name, or else its name suggests. One for a reserved IP outlives the droplet. */
async function likelyRecords(account: Account, droplet: Droplet, removal: Removal<Droplet>): Promise<Resource[]> {
  const { signal, machine } = removal.request;
  const reserved = await reservedIpsOf(account, droplet, signal).catch(
    unlessDenied(account, droplet, "reserved IPs", "reserved_ip:read"),
  );
  for (const ip of reserved ?? []) removal.keep(`reserved-ip ${ip}`, "it stays in the account, with its DNS records.");
  // A copy carries the tags that name the original's records.
  const tagged = machine?.labels.token ? taggedDnsName(droplet) : undefined;
  const name = tagged ?? dnsNameFor(droplet.name, account.settings);
  if (!reserved || !name || name.keep || removal.request.rollback) return [];
  const managed =
    tagged ||
    (await hasDomain(account, name.domain, signal).catch(unlessDenied(account, droplet, "DNS", "domain:read")));
  return managed ? recordEntries(name, droplet, reserved) : [];
}

/** A run that was killed before its first login has left its key, and a runner with no records has no note of it. */
async function removeUnnotedKey(account: Account, removal: Removal<Droplet>): Promise<void> {
  const { machine, journal, signal } = removal.request;
  if (!machine?.labels.token || journal.resources.length > 0) return;
  const name = loginKeyName(machine.labels.token);
  await removal.attempt(`any ssh-key named ${name}`, [], async () => {
    for (const { id } of (await allKeys(account, signal)).filter((key) => key.name === name)) {
      await account.call({ signal }, ({ keys }) => keys.deleteKey(`${id}`)).catch(orAbsent);
    }
  });
}

export async function cleanUp(account: Account, removal: Removal<Droplet>): Promise<void> {
  const { found, request } = removal;
  const { rollback, keepMachine, journal, signal } = request;
  const records = entries(journal, "dns-record");
  if (found) {
    await removeUnnotedKey(account, removal);
    for (const id of found.volume_ids ?? []) removal.keep(`volume ${id}`, "it is detached, and is still billed.");
    await removal.attempt(`any dns-record of ${found.name}`, [], async () => {
      records.push(...(await likelyRecords(account, found, removal)).filter((entry) => !entryFor(journal, entry)));
    });
  }
  for (const entry of records) {
    const what = `${entry.kind} ${entry.id}`;
    await removal.attempt(what, [entry], async () => {
      if (!rollback && (entry.data?.keep || !account.settings.delete_dns_record)) {
        return removal.keep(what, "delete_dns_record is false.");
      }
      // The address of a droplet that went some time ago may have been given to another.
      const others = found || keepMachine ? [] : await account.droplets(signal);
      const heir = others.find((one) => addressesOf(one, "public").includes(entry.data?.address ?? ""));
      if (heir) return removal.keep(what, `the address now belongs to ${heir.name} (droplet ${heir.id}).`);
      const elsewhere = await removeRecord(account, entry, rollback ? removal.lagLeft(entry) : 0, signal);
      if (elsewhere.length > 0 && entryFor(journal, entry))
        removal.keep(what, `the name now points at ${elsewhere.join(", ")}.`);
    });
  }
}
