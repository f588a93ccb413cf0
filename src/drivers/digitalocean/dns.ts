import { isIPv6, SocketAddress } from "node:net";
import type { DomainRecord, DomainRecordRequest, Droplet } from "digitalocean-js";
import {
  type CreateRequest,
  entryFor,
  intentFor,
  lagLeft,
  note,
  orAbsent,
  type Resource,
  whenShown,
} from "../kit/index.js";
import type { Account, CallOptions } from "./account.js";
import { addressesOf } from "./machine.js";
import { reservedIpsOf } from "./reserved-ips.js";
import { segment } from "./services.js";
import type { DigitalOceanSettings, DropletSpec } from "./settings.js";
import { tagValue, valueTags } from "./tags.js";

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

export function dnsNameToCreate({ name, settings }: DropletSpec): DnsName | undefined {
  return settings.create_dns_record ? dnsNameFor(name, settings) : undefined;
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

/** The journal's entries for the records that point `name` at the droplet's own addresses. */
export function recordEntries({ domain, host, keep }: DnsName, droplet: Droplet, reservedIps: string[]): Resource[] {
  const own = addressesOf(droplet, "public").filter((address) => !reservedIps.includes(address));
  return own.map((address) => {
    const type = isIPv6(address) ? "AAAA" : "A";
    const data = { domain, host, type, address, ...(keep && { keep: "true" }) };
    return { kind: "dns-record", id: `${fullName(host, domain)} ${type} ${address}`, data };
  });
}

function recordOf({ data = {} }: Resource): [string, DomainRecordRequest] {
  return [data.domain ?? "", { type: data.type as "A", name: data.host, data: data.address }];
}

export function hasDomain(account: Account, domain: string, signal: AbortSignal): Promise<boolean> {
  const ask = () => account.call({ signal }, ({ domains }) => domains.getExistingDomain(segment(domain)));
  return account.answers.answer(["domain", domain], signal, () => ask().catch(orAbsent).then(Boolean));
}

/** The records of that name and type: those that hold that data, and the others. */
async function recordsLike(
  account: Account,
  domain: string,
  { type, name = "", data = "" }: DomainRecordRequest,
  signal: AbortSignal,
): Promise<{ same: DomainRecord[]; others: DomainRecord[] }> {
  const options = { signal, pages: "domain_records", query: { name: fullName(name, domain) } };
  const all = await account.call(options, ({ records }) => records.getAllDomainRecords(segment(domain)));
  const named = all.filter((record) => record.type === type && record.name.toLowerCase() === name.toLowerCase());
  const same = named.filter((record) => canonical(record.data) === canonical(data));
  return { same, others: named.filter((record) => !same.includes(record)) };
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
    find: async () => (await recordsLike(account, domain, record, signal)).same[0],
  });
}

export async function createRecords(
  account: Account,
  droplet: Droplet,
  { spec, journal, signal }: CreateRequest<DigitalOceanSettings>,
): Promise<void> {
  const name = dnsNameToCreate(spec);
  for (const entry of name ? recordEntries(name, droplet, await reservedIpsOf(account, droplet, signal)) : []) {
    const doubtMs = lagLeft(entryFor(journal, entry), account.consistencyMs);
    await addRecord(account, ...recordOf(entry), { signal, intent: intentFor(journal, entry) }, doubtMs);
    // A record that was there already took no request.
    await note(journal, entry);
  }
}

/** Removes the records of that name, type and address. If there are none, gives where the name points instead. */
export async function removeRecord(
  account: Account,
  entry: Resource,
  lagMs: number,
  signal: AbortSignal,
): Promise<string[]> {
  const [domain, record] = recordOf(entry);
  let others: DomainRecord[] = [];
  const find = async (): Promise<DomainRecord[] | undefined> => {
    const found = await recordsLike(account, domain, record, signal).catch(orAbsent);
    others = found?.others ?? [];
    return found?.same.length === 0 ? undefined : (found?.same ?? []);
  };
  const same = (await whenShown(find, lagMs, signal)) ?? [];
  for (const { id } of same) {
    await account.call({ signal }, ({ records }) => records.deleteDomainRecord(segment(domain), id)).catch(orAbsent);
  }
  return same.length > 0 ? [] : others.map(({ data }) => data);
}
