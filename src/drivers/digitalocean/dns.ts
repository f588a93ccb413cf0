import { isIPv6, SocketAddress } from "node:net";
import type { DomainRecord, DomainRecordRequest, Droplet } from "digitalocean-js";
import { entryFor, type Journal, lagLeft, whenShown } from "../kit/index.js";
import type { Account } from "./account.js";
import { orAbsent } from "./failure.js";
import { type Entry, intent, note } from "./journal.js";
import { addressesOf } from "./machine.js";
import { segment } from "./services.js";
import type { DigitalOceanSettings } from "./settings.js";
import { tagValue, valueTags } from "./tags.js";
import type { CallOptions } from "./transport.js";

export interface DnsName {
  domain: string;
  /** `@` for the domain itself. */
  host: string;
  /** `delete_dns_record: false` */
  keep: boolean;
}

/** Where a droplet's records go. `undefined` if neither its name nor the settings give a domain. */
export function dnsNameFor(name: string, settings: DigitalOceanSettings): DnsName | undefined {
  const labels = name.toLowerCase().split(".");
  const domain = settings.dns_domain?.toLowerCase() ?? (labels.length > 2 ? labels.slice(-2).join(".") : undefined);
  if (!domain) return undefined;
  const within = name.toLowerCase().endsWith(`.${domain}`) ? -domain.split(".").length : undefined;
  const host = settings.dns_hostname ?? labels.slice(0, within ?? (labels.length > 2 ? -2 : 1)).join(".");
  return { domain, host: host.toLowerCase(), keep: !settings.delete_dns_record };
}

/** The name goes into tags, since a destroy may have neither the record nor the profile. */
export function dnsTags(name: DnsName | undefined): string[] {
  if (!name) return [];
  const keep = valueTags("dns-keep", name.keep ? "true" : undefined);
  return [...valueTags("dns-domain", name.domain), ...valueTags("dns-host", name.host), ...keep];
}

export function taggedDnsName({ tags }: Droplet): DnsName | undefined {
  const [domain, host] = [tagValue(tags, "dns-domain"), tagValue(tags, "dns-host")];
  return domain && host ? { domain, host, keep: tagValue(tags, "dns-keep") !== undefined } : undefined;
}

const fullName = (host: string, domain: string): string => (host === "@" ? domain : `${host}.${domain}`);

/** One IPv6 address has many spellings. */
function canonical(data: string): string {
  return isIPv6(data) ? new SocketAddress({ address: data, family: "ipv6" }).address : data.replace(/\.$/, "");
}

/** The journal's entries for the records that point `name` at the droplet. */
export function recordEntries({ domain, host, keep }: DnsName, droplet: Droplet): Entry[] {
  return addressesOf(droplet, "public").map((address) => {
    const type = isIPv6(address) ? "AAAA" : "A";
    const data = { domain, host, type, address, ...(keep && { keep: "true" }) };
    return { kind: "dns-record", id: `${fullName(host, domain)} ${type} ${address}`, data };
  });
}

function recordOf({ data = {} }: Entry): [string, DomainRecordRequest] {
  return [data.domain ?? "", { type: data.type as "A", name: data.host, data: data.address }];
}

export function hasDomain(account: Account, domain: string, signal: AbortSignal): Promise<boolean> {
  const ask = () => account.call({ signal }, ({ domains }) => domains.getExistingDomain(segment(domain)));
  return account.answers.answer(["domain", domain], signal, () => ask().catch(orAbsent).then(Boolean));
}

async function recordsLike(
  account: Account,
  domain: string,
  { type, name = "", data = "" }: DomainRecordRequest,
  signal: AbortSignal,
): Promise<DomainRecord[]> {
  const options = { signal, pages: "domain_records", query: { name: fullName(name, domain) } };
  const all = await account.call(options, ({ records }) => records.getAllDomainRecords(segment(domain)));
  const named = all.filter((record) => record.name.toLowerCase() === name.toLowerCase());
  return named.filter((record) => record.type === type && canonical(record.data) === canonical(data));
}

/** Gives the record that is there already, if one is. */
export function addRecord(
  account: Account,
  domain: string,
  record: DomainRecordRequest,
  options: CallOptions,
  doubtMs = 0,
): Promise<DomainRecord> {
  const { signal } = options;
  return account.makeOnce({
    signal,
    doubtMs,
    make: () => account.call(options, ({ records }) => records.createDomainRecord(segment(domain), record)),
    find: async () => (await recordsLike(account, domain, record, signal))[0],
  });
}

export async function pointAt(account: Account, entry: Entry, journal: Journal, signal: AbortSignal): Promise<void> {
  const doubtMs = lagLeft(entryFor(journal, entry), account.consistencyMs);
  await addRecord(account, ...recordOf(entry), { signal, witness: intent(journal, entry) }, doubtMs);
  // A record that was there already took no request.
  await note(journal, entry);
}

/** Removes the records of that name, type and address, and no others. */
export async function removeRecords(account: Account, entry: Entry, lagMs: number, signal: AbortSignal): Promise<void> {
  const [domain, record] = recordOf(entry);
  const find = async (): Promise<DomainRecord[] | undefined> => {
    const found = await recordsLike(account, domain, record, signal).catch(orAbsent);
    return found?.length === 0 ? undefined : (found ?? []);
  };
  for (const { id } of (await whenShown(find, lagMs, signal)) ?? []) {
    await account.call({ signal }, ({ records }) => records.deleteDomainRecord(segment(domain), id)).catch(orAbsent);
  }
}
