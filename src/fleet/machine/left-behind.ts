import type { MachineRecord } from "../../store/record.js";
import type { Cloud } from "../workspace.js";

// What a record shows to exist, in the words of `left_behind`.

export function inCloud({ provider, driver, machineId, token, resources }: MachineRecord): string[] {
  const machine = machineId ? `machine ${machineId}` : `any machine that has the token ${token}`;
  const others = resources.filter(({ id }) => id !== machineId && id !== token).map(({ kind, id }) => `${kind} ${id}`);
  return [machine, ...others].map((thing) => `${thing} under ${provider}:${driver}`);
}

export function onMasters({ minionId, masters = [] }: MachineRecord): string[] {
  return minionId === undefined ? [] : masters.map((label) => `accepted key ${minionId} on ${label}`);
}

/** What an earlier run began, and neither finished nor removed. */
export function looseEnds(record: MachineRecord | undefined, cloud: Cloud): string[] {
  if (record?.status !== "unfinished" && record?.status !== "destroying") return [];
  const { name, login, previous, uploads, predecessor } = record;
  const machines = cloud.existingHosts ? [] : [record, predecessor ?? []].flat().flatMap((one) => inCloud(one));
  const onHost = cloud.existingHosts && previous ? ["minion configuration and keys"] : [];
  if (uploads) onHost.push(`uploads, with the minion's key, in ${uploads}`);
  return [...machines, ...onMasters(record), ...onHost.map((one) => `${one} on ${login?.host ?? name}`)];
}
