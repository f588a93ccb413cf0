import type { Mapping } from "../../common/data.js";
import { type KeyPair, makeKeyPair } from "../../common/salt-keys.js";
import { abortable } from "../../common/wait.js";
import type { VerifyLevel } from "../../config/settings.js";
import type { HostContext } from "../../deploy/context.js";
import type { ExistingMinion } from "../../deploy/existing-minion.js";
import type { InstallPlan } from "../../deploy/install-plan.js";
import { levelOf, minionIdOf, needsKey } from "../../deploy/intent.js";
import { suppliedPair } from "../../deploy/key-pairs.js";
import type { HostState } from "../../deploy/probe.js";
import type { Proof } from "../../deploy/verify.js";
import type { MinionWatch } from "../../master/master.js";
import type { MachineRecord } from "../../store/record.js";
import type { CreateOptions, SettingChange } from "../api.js";
import type { Turn } from "../run/run.js";
import { Track } from "../run/track.js";
import type { Workspace } from "../workspace.js";
import { Login } from "./login.js";
import { mastersFor } from "./map-master.js";
import { LockedRecord, type Origin, recordFromLabels } from "./record.js";
import { announcer, holdingVolumeEvents } from "./salt-events.js";
import { isOwnMaster, type Target } from "./target.js";

/** What the command asks of all its machines. */
export interface Request extends Pick<CreateOptions, "onError" | "replaceKey" | "showDeployArgs"> {
  origin: Origin;
  /** Machines that are finished are to be built again. */
  replace?: boolean;
  /** Every machine of the command, by name. */
  targets: ReadonlyMap<string, Target>;
  /** Key pairs that were begun during the check, by machine. Each is used once. */
  keysAhead?: Map<string, Promise<KeyPair>>;
}

/** What the steps have found out and done. The result is built from these at the end. */
export interface Facts {
  /** The record that this run began with, and that an undo puts back. */
  earlier?: MachineRecord;
  /** An earlier run began this machine, so that it is not this run's to remove unasked. */
  resumed?: boolean;
  /** Set by `connect`: the host as it was before this run changed it. */
  before?: HostState;
  existing?: ExistingMinion;
  /** The private half is absent when the host keeps its own key. */
  keys?: { publicKey: string; privateKey?: string };
  /** Set by `upload`: the folder of uploads on the host, and the command that runs the script in it. */
  staged?: InstallPlan & { dir: string; command: string };
  /** Set by `bootstrap`: the host as the script left it, unless anything was done to it since. */
  afterScript?: HostState;
  /** Listening for the start event of a minion that this run has started. */
  watches?: MinionWatch[];
  /** The minion is in place but does not work, and a restart may be all that it needs. */
  needsRestart?: boolean;
  restarted?: boolean;
  /** An edit that a killed run began was taken back. */
  recovered?: boolean;
  /** The deploy has begun to change the host or a master. */
  deploying?: boolean;
  /** What was proved of the minion. */
  proof?: Proof;
  /** The proof is the master's word only, for want of a login. */
  hostNotChecked?: boolean;
  /** The settings that differ from those last applied. */
  changes: SettingChange[];
  /** A follow-up ran, or the host's copies of its roots were changed. */
  followedUp?: boolean;
  /** The id of the machine that this one replaces, once that is destroyed. */
  replaced?: string;
  /** What stays in the cloud on purpose, such as a data volume. */
  kept: string[];
}

/**
 * One machine's part in one command: all that a step is given. `spec` is the target's, pointed at its map's master.
 * `output` takes fields for the result, and no step reads it.
 */
export interface MachineRun extends HostContext, Facts {
  workspace: Workspace;
  target: Target;
  request: Request;
  track: Track;
  /** Stored only if the command holds the machine's lock, and the machine has or gets a record. */
  record: LockedRecord;
  login: Login;
  level: VerifyLevel;
  /** Its minion answers to `ownMaster`. */
  servesItself: boolean;
  /** Whether an accepted key that is not this machine's may be replaced. */
  replaceKey: boolean;
  /** Gives the same pair each time. */
  newKeys(): Promise<KeyPair>;
  output: Mapping;
  /** Fires `salt/cloud/NAME/SUFFIX`. */
  announce(suffix: string, label: string, data?: Mapping): void;
  /** An undo goes on after an interrupt, and stops only if the lock is lost. */
  undoSignal: AbortSignal;
  /** Fires the held-back events of this suffix. */
  releaseEvents(suffix: string): void;
}

/** For the steps that come after `connect`. */
export function hostBefore({ before }: MachineRun): HostState {
  if (!before) throw new Error("This step must come after `connect`.");
  return before;
}

export function needsInstall({ spec, proof, restarted }: MachineRun): boolean {
  return spec.settings.deploy && !proof && !restarted;
}

export interface Opening extends Partial<Facts> {
  /** Default: none, for work that is no step of a job. */
  turn?: Turn;
  request?: Request;
  /** The record to work on, for a machine that is to be deployed. Default: the target's. */
  record?: MachineRecord;
}

/** Connects to nothing until a step asks, and closes what it opened. */
export async function withRun<T>(
  workspace: Workspace,
  target: Target,
  { turn, request = { origin: {}, targets: new Map() }, record: given, ...facts }: Opening,
  work: (run: MachineRun) => Promise<T>,
): Promise<T> {
  const { track, signal, lock } = turn ?? { track: new Track(target.name, "", () => {}), signal: workspace.signal };
  const login = new Login(workspace, target);
  const { spec, masters: all, ownMaster } = await mastersFor(workspace, target, login);
  const masters = needsKey(spec) ? all : [];
  const servesItself = isOwnMaster(target);
  const level = levelOf(spec, masters.length > 0 || target.mapMaster !== undefined);
  const stored = given ?? target.record;
  // A machine that exists has the id that it was given, whatever its settings say by now.
  const minionId = (given ? undefined : (stored?.minionId ?? target.machine?.labels.minionId)) ?? minionIdOf(spec);
  const listeners = servesItself ? [] : [...masters];
  const expected = listeners.length > 0 && level === "ping";
  const events = holdingVolumeEvents(announcer(workspace, target, { masters: listeners, expected }));
  let keys: Promise<KeyPair> | undefined;
  const makeKeys = async (): Promise<KeyPair> => {
    const begun = request.keysAhead?.get(target.name);
    request.keysAhead?.delete(target.name);
    return suppliedPair(spec, "minion") ?? begun ?? makeKeyPair(spec.settings.keysize, signal);
  };
  const sameKeys = (): Promise<KeyPair> => (keys ??= makeKeys());
  const run: MachineRun = {
    ...{ workspace, target, request, track, signal, login, level, spec, minionId, masters, ownMaster, servesItself },
    record: new LockedRecord(stored ?? recordFromLabels(target, track.jid), stored && lock, track.jid),
    undoSignal: lock?.lost ?? signal,
    host: (caller) => login.host(caller),
    report: workspace.report,
    announce: events.announce,
    releaseEvents: events.release,
    replaceKey: request.replaceKey ?? false,
    newKeys: () => abortable(sameKeys(), signal),
    opts: workspace.config.opts,
    pillar: workspace.pillarOf(minionId, signal),
    output: {},
    changes: [],
    kept: [],
    ...facts,
  };
  try {
    return await work(run);
  } finally {
    for (const watch of run.watches ?? []) watch.close();
    // A master's connection stays open for its minions, and is closed with the master.
    if (!ownMaster) login.close();
  }
}
