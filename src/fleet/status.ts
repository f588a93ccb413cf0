// `saltern status`: one line a machine, from the providers' listings, the records and one job on each master.
import { isMapping, type Mapping } from "../common/data.js";
import { codeOf, describeError, SalternError } from "../common/errors.js";
import { maskDeep } from "../common/secrets.js";
import { minionIdOf, needsKey } from "../deploy/intent.js";
import type { KeyState, Master, SaltReturn } from "../master/master.js";
import type { Selection, SettingChange } from "./api.js";
import { findByTarget, oursIn, providerOf, type Search } from "./find/find.js";
import { mastersOf } from "./find/master-hosts.js";
import { recall } from "./find/recall.js";
import { isFromFile } from "./find/select.js";
import { damagedIn, surveyAll, unaskedIn } from "./find/survey.js";
import { Login } from "./machine/login.js";
import { mastersFor } from "./machine/map-master.js";
import { asDeployed, isAdopted, isMadeByUs, liveMachine, mastersFirst, type Target } from "./machine/target.js";
import { lacksBaseline } from "./plan/baseline.js";
import { changesOf } from "./plan/changes.js";
import type { Workspace } from "./workspace.js";

/** As long as `salt` waits. */
const ANSWER_MS = 5000;
const KEY_LISTS = ["accepted", "pending", "rejected", "denied"] as const;

/** `null` is for what does not apply, and `"unknown"` for what could not be asked. */
export interface MachineStatus {
  name: string;
  /** `alias:driver`. */
  provider: string;
  id: string | null;
  address: string | null;
  /** The cloud's phase, `existing` for a saltified host, `unfinished`, `destroying`, `gone`, `absent` or `unknown`. */
  state: string;
  /** As the minion says now or, if it is silent, as it was last seen. */
  salt_version: string | null;
  answers: boolean | "unknown" | null;
  /** `other`: the key that is accepted under its id is not this machine's. */
  key: keyof KeyState | "missing" | "other" | "unknown" | null;
  /** How its settings differ from those last applied. */
  drift: SettingChange[] | "unknown" | null;
  /** When its `ttl` runs out, in ISO 8601. */
  expires: string | null;
}

export interface StrayKey {
  id: string;
  master: string;
  key: keyof KeyState;
  /** `null` unless the key is accepted. */
  answers: boolean | "unknown" | null;
}

export interface Status {
  /** All that is shown could be asked. A silent minion or drift is an answer, and no failure. */
  ok: boolean;
  machines: MachineStatus[];
  /** Only when all machines were asked for, and all providers answered. */
  keys_without_machine: StrayKey[];
  errors: string[];
}

/** What one master said. A part that it could not be asked for is absent. */
interface Heard {
  keys?: Map<string, KeyState>;
  answers?: Map<string, SaltReturn>;
}

interface Minion {
  target: Target;
  /** Absent if the machine has no minion that signs in to a master. */
  id?: string;
  masters: Master[];
}

/** For a failure that leaves part of the status unknown. */
type Note = (error: unknown) => undefined;

/** Unlike `findByTarget`, it does not ask the masters for salt-cloud's hosts: the one job shows those too. */
async function findAll(workspace: Workspace, selection: Selection): Promise<Search> {
  const survey = await surveyAll(workspace, await providerOf(workspace, selection));
  const all = oursIn(workspace, survey);
  const refusals = all.flatMap(({ refusal }) => (refusal ? describeError(refusal) : []));
  const errors = [...unaskedIn(survey), ...damagedIn(survey, () => true).values(), ...refusals];
  return { found: all.filter(({ refusal }) => !refusal), missing: [], errors, survey };
}

async function minionOf(workspace: Workspace, target: Target, note: Note): Promise<Minion> {
  const { spec, record, machine } = target;
  const found = await mastersFor(workspace, target, new Login(workspace, target)).catch(note);
  if (!needsKey(spec) || !(record ?? machine)) return { target, masters: [] };
  if (found?.masters.length === 0 && isMadeByUs(target)) {
    note(new SalternError("no-master-access", "With master_access: none, no key or minion can be asked about."));
  }
  return {
    target,
    id: record?.minionId ?? machine?.labels.minionId ?? minionIdOf(spec),
    masters: found?.masters ?? [],
  };
}

/** `wanted` is absent for all of its minions. */
async function askMaster({ signal }: Workspace, master: Master, wanted: Set<string> | undefined, note: Note) {
  const keys = await master.fingerprints(signal).catch(note);
  if (!keys) return {};
  const ids = [...keys].flatMap(([id, { accepted }]) => (accepted && (wanted?.has(id) ?? true) ? id : []));
  if (ids.length === 0) return { keys, answers: new Map() };
  const call = { fun: "grains.item", args: ["saltversion", "salt-cloud"] };
  return { keys, answers: await master.call({ ids }, call, { timeoutMs: ANSWER_MS, signal }).catch(note) };
}

function grainsIn(answer: SaltReturn | undefined): Mapping {
  return isMapping(answer?.value) ? answer.value : {};
}

function versionIn(answer: SaltReturn | undefined): string | undefined {
  const { saltversion } = grainsIn(answer);
  return saltversion ? String(saltversion) : undefined;
}

function keyOn({ keys }: Heard, id: string, own: string[]): NonNullable<MachineStatus["key"]> {
  if (!keys) return "unknown";
  const state = keys.get(id) ?? {};
  if (state.accepted && own.length > 0 && !own.includes(state.accepted)) return "other";
  return KEY_LISTS.find((list) => state[list]) ?? "missing";
}

function minionColumns(
  { target, id, masters }: Minion,
  heard: Map<Master, Heard>,
): Pick<MachineStatus, "salt_version" | "answers" | "key"> {
  const lastSeen = target.record?.saltVersion ?? null;
  if (id === undefined) return { salt_version: lastSeen, answers: null, key: null };
  const all = masters.length > 0 ? masters.map((master) => heard.get(master) ?? {}) : [{}];
  const keys = all.map((one) => keyOn(one, id, target.record?.fingerprints ?? []));
  // An answer under a key that is not this machine's is another machine's answer.
  const own = all.filter((_, index) => keys[index] === "accepted" || keys[index] === "unknown");
  const answer = own.map(({ answers }) => answers?.get(id)).find(Boolean);
  return {
    salt_version: versionIn(answer) ?? lastSeen,
    answers: answer ? true : own.some(({ answers }) => !answers) ? "unknown" : false,
    key: keys.find((key) => key !== "accepted") ?? "accepted",
  };
}

function stateOf(target: Target): string {
  const { record, cloud } = target;
  const machine = liveMachine(target);
  if (record?.status === "destroying" && (machine || record.resources.length > 0)) return record.status;
  if (record?.status === "unfinished") return record.status;
  if (!machine) return record ? "gone" : "absent";
  return cloud.existingHosts ? "existing" : machine.phase;
}

function addressOf(workspace: Workspace, target: Target): string | null {
  const machine = liveMachine(target);
  if (!machine) return null;
  try {
    return new Login(workspace, target).access().host;
  } catch (error) {
    if (!(error instanceof SalternError)) throw error;
    return machine.publicIps[0] ?? machine.privateIps[0] ?? null;
  }
}

function driftOf(target: Target, note: Note): MachineStatus["drift"] {
  const { record } = target;
  if (!record || isAdopted(target) || !liveMachine(target) || record.status === "unfinished") return null;
  if (!lacksBaseline(target)) return changesOf(target).filter(({ setting }) => !record.overridden?.includes(setting));
  const message = "Drift is unknown where a record does not say which settings were last applied.";
  note(new SalternError("no-baseline", message, { fix: "Apply the profile or map of those machines once." }));
  return "unknown";
}

function timeOf(seconds: number | undefined): string | null {
  return seconds === undefined ? null : new Date(seconds * 1000).toISOString();
}

/** The recorded machines of this project whose provider could not be asked. */
function unaskedRows({ project }: Workspace, { survey }: Search): MachineStatus[] {
  return survey.records
    .filter(
      (record) => survey.unasked.has(`${record.provider}:${record.driver}`) && (record.project ?? project) === project,
    )
    .map(({ name, provider, driver, machineId, login, saltVersion, expires }) => ({
      ...{ name, provider: `${provider}:${driver}`, id: machineId ?? null, address: login?.host ?? null },
      ...{ state: "unknown", salt_version: saltVersion ?? null },
      ...{ answers: "unknown", key: "unknown", drift: "unknown", expires: timeOf(expires) },
    }));
}

/** The keys that no machine or record has. Those of the hosts that salt-cloud saltified become rows instead. */
function unclaimed(minions: Minion[], { survey }: Search, heard: Map<Master, Heard>) {
  const claimed = new Set([
    ...minions.flatMap(({ id, masters }) => masters.map(({ label }) => `${label}/${id}`)),
    ...survey.records.flatMap(({ minionId, masters = [] }) => masters.map((label) => `${label}/${minionId}`)),
  ]);
  const [hosts, keys]: [Map<string, MachineStatus>, StrayKey[]] = [new Map(), []];
  for (const [{ label }, { keys: states = new Map<string, KeyState>(), answers }] of heard) {
    for (const [id, state] of states) {
      if (claimed.has(`${label}/${id}`)) continue;
      const answer = answers?.get(id);
      const mark = grainsIn(answer)["salt-cloud"];
      if (isMapping(mark) && mark.driver === "saltify") {
        const place = { name: id, provider: String(mark.provider), id: null, address: null, state: "existing" };
        const minion = { salt_version: versionIn(answer) ?? null, answers: true, key: "accepted" } as const;
        hosts.set(id, { ...place, ...minion, drift: null, expires: null });
      } else {
        const key = KEY_LISTS.find((list) => state[list]) ?? "denied";
        keys.push({
          id,
          master: label,
          key,
          answers: key !== "accepted" ? null : answers ? Boolean(answer) : "unknown",
        });
      }
    }
  }
  return { hosts: [...hosts.values()], keys };
}

export async function status(workspace: Workspace, selection: Selection): Promise<Status> {
  const { names = [], exclude = [], provider, profile } = selection;
  const isUntargeted = names.length === 0 && exclude.length === 0 && !isFromFile(selection);
  const search = await (isUntargeted ? findAll : findByTarget)(workspace, selection);
  const isWhole = isUntargeted && provider === undefined && profile === undefined;
  const errors = new Set(search.errors);
  const note: Note = (error) => {
    if (codeOf(error) === undefined || workspace.signal.aborted) throw error;
    errors.add(describeError(error));
  };

  const targets = await Promise.all(search.found.map(async (one) => asDeployed(await recall(workspace, one))));
  const minions: Minion[] = [];
  for (const target of mastersFirst(targets).flat()) minions.push(await minionOf(workspace, target, note));
  // A machine that saltern did not make is no sign that there is a master here.
  const isAsked = ({ target }: Minion): boolean =>
    isMadeByUs(target) || target.record !== undefined || !workspace.masters.isUnconfigured(target.spec);
  const configured = isWhole ? [...search.survey.machines.keys()].map((cloud) => mastersOf(workspace, cloud)) : [];
  const masters = new Set([
    ...minions.filter(isAsked).flatMap((minion) => minion.masters),
    ...(await Promise.all(configured))
      .flat()
      .flatMap(([master, spec]) => (workspace.masters.isUnconfigured(spec) ? [] : master)),
  ]);
  const wanted = isWhole ? undefined : new Set(minions.flatMap(({ id }) => id ?? []));
  const asking = [...masters].map(
    async (master) => [master, await askMaster(workspace, master, wanted, note)] as const,
  );
  const heard = new Map<Master, Heard>(await Promise.all(asking));

  const rows = minions.map((minion): MachineStatus => {
    const { target } = minion;
    const { name, cloud, machine, record } = target;
    const isKnown = isAsked(minion) && (minion.masters.length > 0 || isMadeByUs(target));
    return {
      ...{ name, provider: cloud.label, id: cloud.existingHosts ? null : (machine?.id ?? record?.machineId ?? null) },
      ...{ address: addressOf(workspace, target), state: stateOf(target) },
      ...minionColumns(isKnown ? minion : { target, masters: [] }, heard),
      drift: driftOf(target, note),
      expires: timeOf(record ? record.expires : machine?.labels.expires),
    };
  });
  const rest = isWhole && search.errors.length === 0 ? unclaimed(minions, search, heard) : { hosts: [], keys: [] };
  const machines = [...rows, ...rest.hosts, ...(isUntargeted ? unaskedRows(workspace, search) : [])];
  machines.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  return maskDeep({ ok: errors.size === 0, machines, keys_without_machine: rest.keys, errors: [...errors] });
}
