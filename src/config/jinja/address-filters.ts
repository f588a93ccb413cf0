import { isIP } from "node:net";
import ipaddr from "ipaddr.js";
import { table } from "./builtin.js";
import { bounded } from "./operators.js";
import { spend, unsupported } from "./session.js";
import { isTrue, itemsOf, type Value } from "./values.js";

// Salt's filters for addresses and networks. What is refused here, such as the options `private` and `global`, whose
// meaning changes with Python's version, is left to Salt's own renderer.

interface Address {
  ip: ipaddr.IPv4 | ipaddr.IPv6;
  version: number;
  /** Absent for a bare address. */
  prefix?: number;
}

const bitsOf = ({ version }: Address): number => (version === 4 ? 32 : 128);
const format = ({ ip, prefix }: Address): string => `${ip}${prefix === undefined ? "" : `/${prefix}`}`;
const sizeOf = (address: Address): bigint => 1n << BigInt(bitsOf(address) - (address.prefix ?? bitsOf(address)));
const numberOf = ({ ip }: Address): bigint => BigInt(`0x${Buffer.from(ip.toByteArray()).toString("hex")}`);

function parse(value: Value): Address | undefined {
  if (typeof value !== "string") return value === null ? undefined : unsupported("An address that is not text");
  spend(20);
  const [text = "", mask, ...more] = value.split("/");
  const version = isIP(text);
  if (version === 0 || more.length > 0) return undefined;
  if (version === 6 && /[.%]|^[0:]*:ffff:/i.test(text))
    unsupported("An IPv6 address with a zone or an IPv4 address in it");
  const address = { ip: ipaddr.parse(text), version };
  if (mask === undefined) return address;
  if (/^\d+$/.test(mask)) return Number(mask) > bitsOf(address) ? undefined : { ...address, prefix: Number(mask) };
  if (version !== 4 || isIP(mask) !== 4) return undefined;
  const prefix = ipaddr.IPv4.parse(mask).prefixLengthFromSubnetMask();
  return { ...address, prefix: prefix ?? unsupported(`The mask ${mask}`) };
}

/** The addresses among `value`, of one version or of both, IPv4 first. */
function addressesIn(value: Value, options: Value = null, version: Value = null): Address[] {
  if (isTrue(options)) unsupported("An option of an address filter");
  const all = (Array.isArray(value) ? value : [value]).flatMap((item) => parse(item) ?? []);
  return all.filter((one) => !isTrue(version) || one.version === Number(version)).sort((a, b) => a.version - b.version);
}

function select(value: Value, options?: Value, version?: Value): Value {
  const found = addressesIn(value, options, version).map(format);
  return Array.isArray(value) ? found : (found[0] ?? null);
}

const isAddress = (version: Value) => (value: Value, options?: Value) =>
  Array.isArray(value) ? unsupported("A list in place of an address") : select(value, options, version) !== null;

const forEach = (convert: (address: Address) => Value) => (value: Value, options?: Value, version?: Value) => {
  const results = addressesIn(value, options, version).map(convert);
  return Array.isArray(value) && results.length > 0 ? results : (results[0] ?? null);
};

function hostsOf(address: Address): Value {
  const size = sizeOf(address);
  spend(Number(size) * 12);
  const first = (numberOf(address) / size) * size;
  const all = Array.from({ length: Number(size) }, (_, index) => {
    const hex = (first + BigInt(index)).toString(16).padStart(bitsOf(address) / 4, "0");
    return String(ipaddr.fromByteArray([...Buffer.from(hex, "hex")]));
  });
  // The network's own address is no host's, nor is IPv4's broadcast address, unless they are all that it has.
  return size <= 2n ? all : all.slice(1, address.version === 4 ? -1 : undefined);
}

function filterByNetworks(values: Value, networks: Value): Value {
  if (networks === null) return values;
  const whole = (value: Value): Address => parse(value) ?? unsupported("Filtering what is no address by networks");
  if (!Array.isArray(values)) unsupported("filter_by_networks on anything but a list");
  const ranges = itemsOf(networks).map(whole);
  const holds = (range: Address, { ip, version }: Address): boolean =>
    range.version === version && ip.match(range.ip, range.prefix ?? bitsOf(range));
  return values.flatMap((value) => ranges.filter((range) => holds(range, whole(value))).map(() => value));
}

export const ADDRESS_FILTERS = table({
  "is_ip(ip_addr, options?)": isAddress(null),
  "is_ipv4(ip_addr, options?)": isAddress(4n),
  "is_ipv6(ip_addr, options?)": isAddress(6n),
  "ipaddr(value, options?)": (value, options) => select(value, options),
  "ipv4(value, options?)": (value, options) => select(value, options, 4n),
  "ipv6(value, options?)": (value, options) => select(value, options, 6n),
  "ip_host(value, options?, version?)": forEach((one) => format({ ...one, prefix: one.prefix ?? bitsOf(one) })),
  "network_hosts(value, options?, version?)": forEach(hostsOf),
  "network_size(value, options?, version?)": forEach((one) => bounded(sizeOf(one))),
  "filter_by_networks(values, networks)": filterByNetworks,
});
