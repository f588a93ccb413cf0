import { createHash } from "node:crypto";
import { BlockList, isIPv6 } from "node:net";
import type { MachineSpec } from "../../config/config.js";
import type { Machine } from "../driver.js";

/** With nothing to run on it, a machine needs no key and no address that we can reach. */
export function needsLogin({ settings }: Pick<MachineSpec<unknown>, "settings">): boolean {
  return settings.deploy || settings.inline_script.length > 0 || settings.post_deploy.length > 0;
}

/** For `settingsFor`, where a provider's `password` is the API's: no guest may be offered it over SSH. */
export function withoutApiPassword({ layerOf }: Pick<MachineSpec<unknown>, "layerOf">): { password?: null } {
  const layer = layerOf("password");
  return layer === undefined || layer === "profile" || layer === "map" ? {} : { password: null };
}

/** As `aa:bb:...`, which is how several clouds know an OpenSSH public key. */
export function md5Fingerprint(publicKey: string): string {
  const blob = Buffer.from(publicKey.trim().split(/\s+/)[1] ?? "", "base64");
  return createHash("md5")
    .update(blob)
    .digest("hex")
    .replace(/(..)(?!$)/g, "$1:");
}

const familyOf = (address: string): "ipv4" | "ipv6" => (isIPv6(address) ? "ipv6" : "ipv4");

/** True if the address is in one of the ranges, each written as `10.0.0.0/8` or as one address. */
export function inRanges(address: string, ranges: string[]): boolean {
  const list = new BlockList();
  for (const range of ranges) {
    const [network = "", bits] = range.split("/");
    if (bits === undefined) list.addAddress(network, familyOf(network));
    else list.addSubnet(network, Number(bits), familyOf(network));
  }
  return list.check(address, familyOf(address));
}

const PRIVATE = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7"];
const LOCAL_ONLY = ["127.0.0.0/8", "169.254.0.0/16", "::1", "fe80::/10"];

/** For clouds that do not say which addresses are public. Loopback and link-local ones are left out. */
export function sortAddresses(addresses: string[]): Pick<Machine, "publicIps" | "privateIps"> {
  const usable = [...new Set(addresses)].filter((address) => !inRanges(address, LOCAL_ONLY));
  return {
    publicIps: usable.filter((address) => !inRanges(address, PRIVATE)),
    privateIps: usable.filter((address) => inRanges(address, PRIVATE)),
  };
}

export interface AddressChoice {
  /** Default: IPv4 if there is one, else IPv6. */
  protocol?: "ipv4" | "ipv6";
  /** Ranges to pass over. */
  ignore?: string[];
}

export function chooseAddress(addresses: string[], { protocol, ignore = [] }: AddressChoice = {}): string | undefined {
  const usable = ignore.length > 0 ? addresses.filter((address) => !inRanges(address, ignore)) : addresses;
  return usable.find((address) => familyOf(address) === (protocol ?? "ipv4")) ?? (protocol ? undefined : usable[0]);
}

/** The addresses that a value of `ssh_interface` names. With none, the public ones and then the private. */
export function addressesIn(machine: Pick<Machine, "publicIps" | "privateIps">, which: unknown): string[] {
  if (which === "public" || which === "public_ips") return machine.publicIps;
  if (which === "private" || which === "private_ips") return machine.privateIps;
  return [...machine.publicIps, ...machine.privateIps];
}
