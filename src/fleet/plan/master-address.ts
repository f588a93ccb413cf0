import { isIPv4 } from "node:net";
import { needsKey } from "../../deploy/intent.js";
import type { MasterInfo } from "../../master/master.js";
import type { Target } from "../machine/target.js";
import type { Workspace } from "../workspace.js";

const LOOPBACK = /^(localhost$|127\.|::1$)/;
const DNS_MS = 500;

const resolved = new Map<string, Promise<string[]>>();

/** Empty if DNS has no quick answer. The system's own lookup could not be given a deadline. */
function addressesOf(name: string): Promise<string[]> {
  const ask = async (): Promise<string[]> => {
    const { Resolver } = await import("node:dns/promises");
    return new Resolver({ timeout: DNS_MS, tries: 1 }).resolve4(name).catch(() => []);
  };
  if (!resolved.has(name)) resolved.set(name, isIPv4(name) || name.includes(":") ? Promise.resolve([name]) : ask());
  return resolved.get(name) as Promise<string[]>;
}

async function isElsewhere(name: string, known: string[], host: string | undefined): Promise<boolean> {
  if (LOOPBACK.test(name)) return host !== undefined && !LOOPBACK.test(host) && !known.includes(host);
  if (known.includes(name)) return false;
  const addresses = await addressesOf(name);
  return addresses.length > 0 && !addresses.some((address) => known.includes(address));
}

/** Warns when `minion.master` is evidently not a master that the key is put on. */
export async function warnOfOtherMaster({ report }: Workspace, { spec }: Target, masters: MasterInfo[]): Promise<void> {
  const { minion, ssh_host } = spec.settings;
  if (minion.master === undefined || masters.some(({ addresses }) => addresses.length === 0)) return;
  const known = masters.flatMap(({ addresses }) => addresses);
  const names = [minion.master].flat().map((name) => String(name).replace(/^([^:]+):\d+$/, "$1"));
  if (!(await Promise.all(names.map((name) => isElsewhere(name, known, ssh_host)))).every(Boolean)) return;
  const message = `minion.master is ${names.join(", ")}, which is no address of the master that the key is put on.`;
  const fix = "Unless it is forwarded there, correct it or master_access.";
  report({ type: "warning", problem: { code: "other-master", at: spec.positionOf("minion", "master"), message, fix } });
}

/** A provider or profile that names the usual master sends a map's minions there, past the map's own. */
export function warnOfBypassedMaster({ report }: Workspace, targets: Target[]): void {
  const told = new Set<string>();
  for (const { spec, mapMaster } of targets) {
    if (!mapMaster || !needsKey(spec) || !["provider", "profile"].includes(spec.layerOf("minion", "master") ?? ""))
      continue;
    const dialled = [spec.settings.minion.master].flat().join(", ");
    if (told.has(dialled) || [mapMaster.name, mapMaster.spec?.settings.ssh_host].includes(dialled)) continue;
    told.add(dialled);
    const problem = {
      code: "other-master",
      at: spec.positionOf("minion", "master"),
      message: `minion.master is ${dialled}, but the keys are put on the map's own master, ${mapMaster.name}.`,
      fix: "Unless that leads there, remove it, or set it to null in the map's entries.",
    };
    report({ type: "warning", problem });
  }
}
