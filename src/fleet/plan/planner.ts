import { isDeepStrictEqual } from "node:util";
import pLimit from "p-limit";
import { codeOf, messageOf } from "../../common/errors.js";
import { makeKeyPair } from "../../common/salt-keys.js";
import { needsKey } from "../../deploy/intent.js";
import type { Machine } from "../../drivers/driver.js";
import type { Master } from "../../master/master.js";
import { recordPath } from "../../store/names.js";
import type { MachineRecord } from "../../store/record.js";
import { askProvider, listCloud, matcherOf, type Survey } from "../find/survey.js";
import { looseEnds } from "../machine/left-behind.js";
import { placesFor } from "../machine/record.js";
import { type Request, withRun } from "../machine/run.js";
import { keyOf, keyText, mastersFirst, type Target } from "../machine/target.js";
import type { LockedTurn } from "../run/run.js";
import type { Cloud, Workspace } from "../workspace.js";
import { driftedSettings, lacksBaseline, observeBaseline } from "./baseline.js";
import { checkKeys, checkMakeable, checkMasters } from "./checks.js";
import { type Decision, decide, refusal } from "./decide.js";
import { afterLogin } from "./dry-run.js";

/** How many hosts a plan logs in to at once. */
const AT_ONCE = 50;
/** A key that has been begun cannot be given up, so more would hold up the exit of a run that is refused. */
const KEYS_AHEAD = 2;

/** Decides what is to become of each name: once for the plan, and again under its lock if the world has moved on. */
export class Planner {
  readonly #workspace: Workspace;
  readonly #request: Request;
  readonly #survey: Survey;
  readonly #surveyed: Map<string, MachineRecord>;
  readonly #decisions = new Map<Target, Decision>();
  readonly #nextListing = new Map<Cloud, { locations: (string | undefined)[]; machines: Promise<Machine[]> }>();
  readonly #lastListing = new Map<Cloud, Promise<unknown>>();

  constructor(workspace: Workspace, request: Request, survey: Survey) {
    this.#workspace = workspace;
    this.#request = request;
    this.#survey = survey;
    this.#surveyed = new Map(survey.records.map((record) => [recordPath(record), record]));
  }

  decisionOf(target: Target): Decision {
    return this.#decisions.get(target) as Decision;
  }

  /**
   * Decides for all, and checks those that are `chosen`. Throws the faults of the settings; any other obstacle refuses
   * only the machines that it concerns.
   */
  async plan(all: Target[], chosen: Target[]): Promise<void> {
    const match = matcherOf(this.#workspace, this.#survey);
    const damaged = new Map(this.#survey.damaged.map((record) => [keyText(record), record.message]));
    for (const target of all) {
      const fault = damaged.get(keyText(keyOf(target)));
      this.#decisions.set(target, fault ? refusal(new Error(fault)) : decide(target, match(target), this.#request));
    }
    const toMake = chosen.filter((target) => isToBeMade(target, this.decisionOf(target)));
    this.#beginKeys(toMake);
    const obstacles = await checkMakeable(this.#workspace, toMake);
    await Promise.all(
      toMake.map(async (target) => {
        const decision = obstacles.has(target)
          ? refusal(obstacles.get(target))
          : await this.#askMasters(target, this.decisionOf(target));
        this.#decisions.set(target, decision);
      }),
    );
    const toObserve = chosen.filter((target) => {
      const { change, machine, record } = this.decisionOf(target);
      const kept = { ...target, machine, record };
      return change === "keep" && (lacksBaseline(kept) || driftedSettings(kept).length > 0);
    });
    await this.#onHosts(toObserve, (target, decision) => this.#withBaseline(target, decision));
  }

  /** For a dry run, which has no later chance to log in to the hosts. */
  inspectHosts(targets: Target[]): Promise<void> {
    return this.#onHosts(targets, (target, decision) =>
      afterLogin(this.#workspace, this.#request, target, decision).catch((error) => {
        const masterToCome = target.mapMaster && /^master-/.test(codeOf(error) ?? "");
        return masterToCome ? decision : refusal(error);
      }),
    );
  }

  /** The plan's decision if it still holds, and otherwise a new one. */
  async underLock(target: Target, { track, waited, signal }: LockedTurn): Promise<Decision> {
    const workspace = this.#workspace;
    const planned = this.decisionOf(target);
    const store = await workspace.store();
    const [plain, slotted] = placesFor(workspace, target);
    const keys = new Map([planned.record ?? plain, plain, slotted].map((key) => [recordPath(key), key]));
    const read = await Promise.all([...keys.values()].map((key) => store.get(key, signal)));
    const records = read.filter((record) => record !== undefined);
    const unchanged =
      !waited &&
      isDeepStrictEqual(
        read,
        [...keys.keys()].map((path) => this.#surveyed.get(path)),
      );
    track.resources = () => looseEnds(planned.record, target.cloud);
    // That a recorded machine is gone is asked once more before it is acted on.
    const holds = unchanged && !(planned.change === "create" && planned.record);
    const decision = holds ? planned : await this.#decideAgain(target, records);
    track.resources = () => looseEnds(decision.record ?? planned.record, target.cloud);
    const { provider, driver, name, slot } =
      decision.record ?? (records.some((one) => recordPath(one) === recordPath(plain)) ? slotted : plain);
    return { ...decision, key: { provider, driver, name, slot } };
  }

  /** Throws a refusal. A map's own master can be asked only once it is up. */
  async checkWith(target: Target, masters: Master[], { record }: Decision): Promise<void> {
    await checkMasters(this.#workspace, target, masters);
    // Whose an accepted key is, only the host itself can tell.
    const replaceKey = Boolean(
      this.#request.replaceKey || target.cloud.existingHosts || target.cloud.driver.adopts?.(target.spec),
    );
    await checkKeys(this.#workspace, target, masters, { record, replaceKey });
  }

  /** A key takes most of a second, which the first new machines spend on another core while the check runs. */
  #beginKeys(targets: Target[]): void {
    const { keysAhead } = this.#request;
    const isNew = (target: Target): boolean =>
      this.decisionOf(target).change === "create" && needsKey(target.spec) && !target.spec.settings.priv_key;
    for (const { name, spec } of keysAhead ? targets.filter(isNew).slice(0, KEYS_AHEAD) : []) {
      const pair = makeKeyPair(spec.settings.keysize, this.#workspace.signal);
      // A failure is thrown when the keys are asked for.
      pair.catch(() => {});
      keysAhead?.set(name, pair);
    }
  }

  async #decideAgain(target: Target, records: MachineRecord[]): Promise<Decision> {
    const workspace = this.#workspace;
    const { cloud } = target;
    const list = (locations: (string | undefined)[]): Promise<Machine[]> => this.#listAgain(cloud, locations);
    const found = await askProvider(workspace, { cloud, records, list, targets: [target] });
    const decision = decide(
      target,
      matcherOf(workspace, { machines: new Map([[cloud, found]]) })(target),
      this.#request,
    );
    if (!isToBeMade(target, decision)) return decision;
    const obstacles = await checkMakeable(workspace, [target]);
    return obstacles.has(target) ? refusal(obstacles.get(target)) : this.#askMasters(target, decision);
  }

  async #askMasters(target: Target, decision: Decision): Promise<Decision> {
    if (target.mapMaster || !needsKey(target.spec)) return decision;
    try {
      await this.checkWith(target, this.#workspace.masters.of(target.spec), decision);
      return decision;
    } catch (error) {
      this.#workspace.signal.throwIfAborted();
      return refusal(error);
    }
  }

  async #withBaseline(target: Target, decision: Decision): Promise<Decision> {
    const { machine, record } = decision;
    try {
      return {
        ...decision,
        baseline: await withRun(this.#workspace, { ...target, machine, record }, {}, observeBaseline),
      };
    } catch (error) {
      this.#workspace.signal.throwIfAborted();
      const what = lacksBaseline(decision)
        ? "Its settings were not compared, since none are recorded and they could not be read from it."
        : "Its settings were compared only with its record, since they could not be read from its cloud.";
      const message = `${what} ${messageOf(error)}`;
      this.#workspace.report({ type: "warning", machine: target.name, problem: { code: "no-baseline", message } });
      return decision;
    }
  }

  /** Masters go first, so that their minions share the login. */
  async #onHosts(targets: Target[], work: (target: Target, decision: Decision) => Promise<Decision>): Promise<void> {
    const one = async (target: Target): Promise<void> =>
      void this.#decisions.set(target, await work(target, this.decisionOf(target)));
    const [masters, rest] = mastersFirst(targets);
    for (const target of masters) await one(target);
    await pLimit(AT_ONCE).map(rest, one);
  }

  /** A listing that starts after now. Those who ask while one is under way share the next. */
  #listAgain(cloud: Cloud, wanted: (string | undefined)[]): Promise<Machine[]> {
    const locations: (string | undefined)[] = [];
    const list = async (): Promise<Machine[]> => {
      await Promise.allSettled([this.#lastListing.get(cloud)]);
      this.#nextListing.delete(cloud);
      const listing = listCloud(this.#workspace, cloud, locations);
      this.#lastListing.set(cloud, listing);
      return listing;
    };
    const next = this.#nextListing.get(cloud) ?? { locations, machines: list() };
    next.locations.push(...wanted);
    this.#nextListing.set(cloud, next);
    return next.machines;
  }
}

/** An existing host may turn out to need the script, whatever its record says. */
function isToBeMade({ cloud }: Target, { change }: Decision): boolean {
  return change === "keep" ? cloud.existingHosts : change !== "refuse";
}
