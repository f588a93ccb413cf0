import type { Mapping } from "../common/data.js";
import { SalternError } from "../common/errors.js";
import { sameKey } from "../common/salt-keys.js";
import { dumpSaltYaml } from "../config/yaml-writer.js";
import type { MachineRecord } from "../store/record.js";
import type { HostContext } from "./context.js";
import { lacksService } from "./install-plan.js";
import { isMasterless, needsKey, usesNoMaster } from "./intent.js";
import { suppliedPair } from "./key-pairs.js";
import { masterAddresses } from "./master-links.js";
import { acceptedKeys, isRecordedKey, keyTaken, mayReplace } from "./preseed.js";
import type { HostState } from "./probe.js";
import { grainsText, minionConfig, pinnedConfig } from "./salt-files.js";

/** What a deploy can make use of, of the minion that a host already has. */
export interface ExistingMinion {
  /** The key that the host holds and may keep. */
  heldKey: string | undefined;
  /** It is set up as asked, so that it may need no script. */
  inPlace: boolean;
}

export interface Claim {
  /** The record of this same host, if there is one. */
  record: MachineRecord | undefined;
  replaceKey: boolean;
  /** We made the machine, so whatever its image holds is ours to replace. */
  ownMachine: boolean;
}

function mastersOf(config: Mapping): string {
  if (usesNoMaster(config)) return "no master";
  const names = masterAddresses(config).map(({ host, port }) => (port === 4506 ? host : `${host} (port ${port})`));
  return `the master${names.length > 1 ? "s" : ""} ${names.sort().join(", ")}`;
}

function isConfigured({ id, master }: Mapping): boolean {
  return id !== undefined || master !== undefined;
}

/** Salt's packages start a minion, which makes itself a key and an id. Until a master accepts it, it is nobody's. */
export function isUnusedInstall({ config, has }: HostState): boolean {
  return !isConfigured(config) && !usesNoMaster(config) && !has.has("signed-in");
}

/** The id of the minion that the host is now, if a deploy as `minionId` would be the end of it. */
export function displacedMinion(state: HostState, minionId: string): string | undefined {
  return state.hasPrivateKey && state.id !== minionId && !isUnusedInstall(state) ? state.id : undefined;
}

async function hasOurFiles(context: HostContext, { files, grains }: HostState): Promise<boolean> {
  const wanted = grainsText(context.spec);
  return files[0]?.text === dumpSaltYaml(await pinnedConfig(context)) && (wanted === undefined || wanted === grains);
}

/** Decides whether the host's minion, if it has one, may be kept or replaced. Changes nothing; throws a refusal. */
export async function inspectMinion(context: HostContext, state: HostState, claim: Claim): Promise<ExistingMinion> {
  const { spec, masters, minionId, signal } = context;
  const { force_minion_config, make_minion } = spec.settings;
  const { record, replaceKey, ownMachine } = claim;
  if (!make_minion) return { heldKey: undefined, inPlace: state.has.has("master-key") };

  const accepted = needsKey(spec) ? await acceptedKeys(context) : [];
  const holds = accepted.map((key) => sameKey(key, state.publicKey));
  const [has, wants] = [mastersOf(state.config), mastersOf(minionConfig(spec))];
  const configured = isConfigured(state.config);
  // Purging Salt's packages takes the configuration, and leaves the key.
  const isMinion = configured || (state.hasPrivateKey && state.has.has("salt-minion") && !isUnusedInstall(state));
  const recorded = state.publicKey !== undefined && isRecordedKey(record, state.publicKey);
  const asAsked = (state.id ?? minionId) === minionId && has === wants;
  // The key that this master accepts for this id shows that it is this master's minion, by whatever name it calls it.
  const belongs = (state.id ?? minionId) === minionId && (holds.includes(true) || (recorded && !configured));
  const halfDone = record?.status === "unfinished" && record.previous !== undefined;
  if (isMinion && !asAsked && !belongs && !(ownMachine || halfDone || replaceKey || force_minion_config)) {
    const message = `The host is a minion already, as "${state.id ?? "its host name"}" under ${has}.`;
    throw new SalternError("foreign-minion", message, {
      fix: `To make it "${minionId}" under ${wants}, pass --replace-key. Its configuration and keys are backed up first.`,
    });
  }
  for (const [index, master] of masters.entries()) {
    const key = accepted[index];
    if (key === undefined || holds[index] || replaceKey || mayReplace(record, master, key)) continue;
    throw await keyTaken(master, minionId, signal);
  }

  const supplied = suppliedPair(spec, "minion");
  const unseen = masters.length === 0 && (recorded || (asAsked && state.id !== undefined));
  // A key that came with an image is on every machine that is made from it.
  const bakedIn = ownMachine && !recorded;
  const keepable =
    !bakedIn && (holds.includes(true) || unseen) && (!supplied || sameKey(supplied.publicKey, state.publicKey));
  const heldKey = keepable && needsKey(spec) ? state.publicKey : undefined;
  const keyed = isMasterless(spec) || (heldKey !== undefined && holds.every(Boolean));
  const exact = !(force_minion_config || isMasterless(spec)) || (await hasOurFiles(context, state));
  // With --replace-key, a host that names another master is to be moved, even if it holds an accepted key.
  const placed = state.id === minionId && (asAsked || !replaceKey);
  const removed = (recorded && !configured) || (needsKey(spec) && lacksService(state) && !state.pids.minion);
  return { heldKey, inPlace: keyed && exact && placed && !removed && !state.brokenPackages?.ours };
}
