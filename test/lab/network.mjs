// The lab's addresses. They exist only inside its network namespace.
import { mkdirSync } from "node:fs";
import { join } from "node:path";

export const BRIDGE = "lab0";
export const PREFIX_LENGTH = 10;
/** Where hosts reach the tests' own namespace. */
export const BRIDGE_ADDRESS = "10.64.0.1";

export function ipv6Of(address) {
  return `fd00:5a17::${address.replaceAll(".", ":")}`;
}

/** Made from the address, so that a new host at an old address finds no stale ARP entry. */
export function macOf(address) {
  return ["02", "00", ...address.split(".").map((part) => Number(part).toString(16).padStart(2, "0"))].join(":");
}

export function labFolder() {
  if (!process.env.SALTERN_LAB) throw new Error("Hosts need the lab: run this as root, through test/lab/run.mjs.");
  return process.env.SALTERN_LAB;
}

let lastSubnet = 0;

/** A /24 on the bridge that no other process of this run has. `vpc` is the /16 around it. */
export function reserveSubnet() {
  for (;;) {
    lastSubnet += 1;
    const wide = `10.${64 + (lastSubnet >> 8)}`;
    const prefix = `${wide}.${lastSubnet & 255}`;
    const isNew = mkdirSync(join(labFolder(), "subnets", prefix), { recursive: true }) !== undefined;
    if (isNew) return { cidr: `${prefix}.0/24`, vpc: `${wide}.0.0/16`, address: (last) => `${prefix}.${last}` };
  }
}

let subnet;
let used = 0;

/** An address on the bridge that nothing else has. */
export function reserveAddress() {
  if (used % 250 === 0) subnet = reserveSubnet();
  return subnet.address(1 + (used++ % 250));
}
