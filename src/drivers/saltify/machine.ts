import { BlockList, isIP } from "node:net";
import type { Mapping } from "../../common/data.js";
import type { MachineRecord } from "../../store/record.js";
import type { Labels, Machine } from "../driver.js";

const PRIVATE = new BlockList();
for (const [network, bits] of [
  ["10.0.0.0", 8],
  ["100.64.0.0", 10],
  ["127.0.0.0", 8],
  ["169.254.0.0", 16],
  ["172.16.0.0", 12],
  ["192.168.0.0", 16],
] as const) {
  PRIVATE.addSubnet(network, bits);
}
PRIVATE.addSubnet("fc00::", 7, "ipv6");
PRIVATE.addSubnet("fe80::", 10, "ipv6");

/** An existing host as a machine. `addresses` may hold host names, which are left out. */
export function saltifiedMachine(name: string, labels: Labels, addresses: string[], extra: Mapping = {}): Machine {
  const ips = addresses.filter((address) => isIP(address));
  const privateIps = ips.filter((ip) => PRIVATE.check(ip, isIP(ip) === 6 ? "ipv6" : "ipv4"));
  const publicIps = ips.filter((ip) => !privateIps.includes(ip));
  const summary = {
    id: name,
    image: labels.profile ?? "",
    size: "",
    state: "running",
    private_ips: privateIps,
    public_ips: publicIps,
  };
  return {
    id: name,
    name,
    phase: "running",
    publicIps,
    privateIps,
    labels,
    summary,
    details: { ...extra, ...summary },
  };
}

export function recordedHost({ name, token, profile, minionId, expires, login, status }: MachineRecord): Machine {
  const machine = saltifiedMachine(name, { token, profile, minionId, expires }, [login?.host ?? name]);
  return status === "unfinished" ? withState(machine, "unfinished") : machine;
}

export function withState(machine: Machine, state: string): Machine {
  return { ...machine, summary: { ...machine.summary, state }, details: { ...machine.details, state } };
}
