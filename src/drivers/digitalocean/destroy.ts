import type { Droplet } from "digitalocean-js";
import {
  CloudError,
  type Destroyed,
  type DestroyRequest,
  entryFor,
  forget,
  lagLeft,
  messageOf,
  SalternError,
  whenShown,
} from "../kit/index.js";
import type { Account } from "./account.js";
import { dnsNameFor, hasDomain, recordEntries, removeRecords, taggedDnsName } from "./dns.js";
import { isBusy, isNotFound, orAbsent } from "./failure.js";
import { type Entry, entries } from "./journal.js";
import { takeBackKey } from "./login.js";

/** Waits until each is no longer listed, or a create right afterwards would find its name taken. */
export async function deleteDroplets(account: Account, ids: string[], lagMs: number, signal: AbortSignal) {
  const options = account.waiting(signal);
  const patience = (error: CloudError) => (isNotFound(error) ? lagMs : isBusy(error) ? options.timeoutMs : undefined);
  for (const id of ids) {
    const send = account.call({ signal, patience }, ({ droplets }) =>
      droplets.deleteDroplet(Number(id)).then(() => id),
    );
    if (!(await send.catch(orAbsent))) continue;
    const onTimeout = () => new SalternError("not-destroyed", `DigitalOcean agreed, but droplet ${id} is still there.`);
    const gone = (droplet: Droplet | undefined) => !droplet || droplet.status === "archive";
    await account.byId.until(`droplet ${id} to go`, id, gone, { ...options, onTimeout });
  }
}

async function findDroplets(account: Account, { machine, token, journal, signal }: DestroyRequest): Promise<string[]> {
  const ids = machine ? [machine.id] : entries(journal, "droplet").map(({ id }) => id);
  const [doubtful] = entries(journal, "droplet-request");
  const key = token ?? doubtful?.id;
  if (!key || (ids.length > 0 && !doubtful)) return ids;
  const lagMs = doubtful && ids.length === 0 ? account.consistencyMs : 0;
  const found = await whenShown(() => account.byToken.once(key, signal), lagMs, signal);
  return [...new Set([...ids, ...(found ?? []).map(({ id }) => `${id}`)])];
}

/** The records that the journal does not know of: those that the droplet's tags name, or else its name suggests. */
async function unlistedRecords(account: Account, droplet: Droplet, signal: AbortSignal): Promise<Entry[]> {
  const tagged = taggedDnsName(droplet);
  const name = tagged ?? dnsNameFor(droplet.name, account.settings);
  if (!name || name.keep) return [];
  try {
    return tagged || (await hasDomain(account, name.domain, signal)) ? recordEntries(name, droplet) : [];
  } catch (error) {
    if (!(error instanceof CloudError && error.status === 403)) throw error;
    const message = `The token may not read DNS, so any records of ${droplet.name} stay.`;
    const fix = "Give it the domain scopes, or set delete_dns_record: false.";
    account.report({ type: "warning", machine: droplet.name, problem: { code: "dns-not-checked", message, fix } });
    return [];
  }
}

export async function destroy(account: Account, request: DestroyRequest): Promise<Destroyed> {
  const { machine, rollback, keepMachine, journal, signal } = request;
  const lagOf = (entry: Entry | undefined) => (rollback ? lagLeft(entry, account.consistencyMs) : 0);
  const leftBehind: string[] = [];
  const leave = (entry: Entry) => (error: unknown) => leftBehind.push(`${entry.kind} ${entry.id}: ${messageOf(error)}`);
  for (const key of entries(journal, "ssh-key")) await takeBackKey(account, key, request, lagOf(key)).catch(leave(key));

  const records = entries(journal, "dns-record");
  let ids: string[] = [];
  if (!keepMachine) {
    ids = await findDroplets(account, request);
    const droplet =
      machine && !rollback && (account.seen.get(machine.id) ?? (await account.droplet(machine.id, { signal })));
    const unlisted = droplet ? await unlistedRecords(account, droplet, signal) : [];
    records.push(...unlisted.filter((entry) => !entryFor(journal, entry)));
    const [made] = entries(journal, "droplet");
    await deleteDroplets(account, ids, made && account.seen.has(made.id) ? 0 : lagOf(made), signal);
    for (const entry of [...entries(journal, "droplet"), ...entries(journal, "droplet-request")]) {
      await forget(journal, entry);
    }
  }

  for (const record of records) {
    const keep = !rollback && (record.data?.keep || !account.settings.delete_dns_record);
    const removal = keep ? Promise.resolve() : removeRecords(account, record, lagOf(record), signal);
    await removal.then(() => forget(journal, record), leave(record));
  }
  return { output: ids[0] ? { id: Number(ids[0]), state: "destroyed" } : {}, leftBehind };
}
