import { isMapping, type Mapping } from "../../common/data.js";
import { fingerprint } from "../../common/salt-keys.js";
import type { MachineSpec } from "../../config/config.js";
import type { HostContext } from "../../deploy/context.js";
import type { MachineRecord } from "../../store/record.js";
import type { Target } from "../machine/target.js";
import type { Workspace } from "../workspace.js";

// What a master can tell of whose a key or a minion is.

/** Whether the masters of these settings accept a key of the record's. `undefined` if they cannot tell. */
export async function acceptsRecordedKey(
  { masters, config, signal }: Workspace,
  { name, minionId, fingerprints, master: mapMaster }: MachineRecord,
  given: MachineSpec | undefined,
): Promise<boolean | undefined> {
  const spec = given ?? (await config.withoutProfile(name, "saltify"));
  if (mapMaster || minionId === undefined || fingerprints.length === 0 || masters.isUnconfigured(spec))
    return undefined;
  const states = await Promise.all(masters.of(spec).map((master) => master.key(minionId, signal)));
  if (states.length === 0) return undefined;
  return states.some(({ accepted }) => accepted !== undefined && fingerprints.includes(fingerprint(accepted)));
}

/** The grains of the minion that has this id, or `undefined` if it is silent. */
export async function grainsOf(
  { masters, minionId, signal }: HostContext,
  timeoutMs: number,
): Promise<Mapping | undefined> {
  for (const master of masters) {
    const answers = await master.call({ ids: [minionId] }, { fun: "grains.items" }, { timeoutMs, signal });
    const grains = answers.get(minionId)?.value;
    if (isMapping(grains)) return grains;
  }
  return undefined;
}

/** Without loopback, which every host has. */
export function addressesIn(grains: Mapping): string[] {
  return [grains.ipv4, grains.ipv6]
    .flat()
    .filter((ip): ip is string => typeof ip === "string" && !/^(127\.|::1$)/.test(ip));
}

/** Whether a minion with these grains runs on this machine, going by its instance id or else its addresses. */
export function runsOn(grains: Mapping, { name, machine, spec }: Target): boolean {
  if (!machine) return [...addressesIn(grains), grains.fqdn, grains.host].includes(spec.settings.ssh_host ?? name);
  const metadata = [grains["meta-data"], grains.ec2, grains].filter(isMapping);
  if (metadata.some((one) => (one["instance-id"] ?? one.instance_id) === machine.id)) return true;
  return addressesIn(grains).some((address) => [...machine.publicIps, ...machine.privateIps].includes(address));
}
