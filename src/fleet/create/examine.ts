import { isDeepStrictEqual } from "node:util";
import { codeOf, describeError } from "../../common/errors.js";
import { needsKey } from "../../deploy/intent.js";
import type { Machine } from "../../drivers/driver.js";
import type { Master } from "../../master/master.js";
import type { PlanEntry } from "../api.js";
import { looseEnds } from "../machines/holdings.js";
import { keyOf, keyText, type Subject } from "../machines/subject.js";
import { listCloud, locationsUnder, type Survey } from "../machines/survey.js";
import { planEntry } from "../results.js";
import type { LockedTurn } from "../run/run.js";
import type { Cloud } from "../workspace.js";
import { checkKeys, checkMakeable, checkMasters } from "./check.js";
import type { Creation } from "./life.js";
import { afterLook } from "./look.js";
import { asSupport } from "./order.js";
import { type Decision, decide, hasStepsLeft, refusal } from "./plan.js";

/** Decides what is to become of each name: once for the plan, and again under its lock if the world has moved on. */
export class Examiner {
  readonly #creation: Creation;
  readonly #survey: Survey;
  readonly #inMap: boolean;
  readonly #decisions = new Map<Subject, Decision>();
  readonly #nextListing = new Map<Cloud, Promise<Machine[]>>();
  readonly #lastListing = new Map<Cloud, Promise<unknown>>();

  constructor(creation: Creation, survey: Survey) {
    this.#creation = creation;
    this.#survey = survey;
    this.#inMap = creation.origin.map !== undefined;
  }

  /** Step 1 for all. Throws the faults of the settings; any other obstacle refuses only the machines that it concerns. */
  async examine(subjects: Subject[]): Promise<void> {
    const { records, damaged, listings } = this.#survey;
    for (const subject of subjects) {
      const key = keyText(keyOf(subject));
      const broken = damaged.find((record) => keyText(record) === key);
      const decision = decide(subject, records.get(key), listings.get(subject.cloud) ?? [], this.#inMap);
      this.#decisions.set(subject, broken ? refusal(new Error(broken.message)) : decision);
    }
    const toMake = subjects.filter((subject) => isToBeMade(subject, this.#decisionOf(subject)));
    const obstacles = await checkMakeable(this.#creation.workspace, toMake);
    await Promise.all(
      toMake.map(async (subject) => {
        const decision = this.#decisionOf(subject);
        const checked = obstacles.has(subject)
          ? refusal(obstacles.get(subject))
          : await this.#askMasters(subject, decision);
        this.#decisions.set(subject, checked);
      }),
    );
  }

  /** For a dry run, which has no later chance to log in to the hosts and look. */
  async lookAtHosts(subjects: Subject[]): Promise<void> {
    const look = async (subject: Subject): Promise<void> => {
      try {
        this.#decisions.set(subject, await afterLook(this.#creation, subject, this.#decisionOf(subject)));
      } catch (error) {
        const headToCome = subject.head && /^master-/.test(codeOf(error) ?? "");
        if (!headToCome) this.#decisions.set(subject, refusal(error));
      }
    };
    for (const subject of subjects.filter(({ spec }) => spec.settings.make_master)) await look(subject);
    await Promise.all(subjects.filter(({ spec }) => !spec.settings.make_master).map(look));
  }

  entryOf(subject: Subject): PlanEntry {
    const { change, machine, record, error, staleRoots } = this.#decisionOf(subject);
    const stepsLeft = change === "keep" && hasStepsLeft(subject, record);
    const work = stepsLeft ? "it has follow-ups left" : staleRoots ? "its roots have changed" : undefined;
    const reason = error === undefined ? work : describeError(error);
    const known = { ...subject, machine, record: change === "create" ? undefined : record };
    return { ...planEntry(known, work ? "resume" : change, reason), profile: subject.spec.profile };
  }

  /** The plan shows a machine that is required, but was left out, only if it will stop the others. */
  entriesOfSupport(support: Subject[]): PlanEntry[] {
    return support.flatMap((subject) => {
      const { change, error } = asSupport(subject, this.#decisionOf(subject));
      return change === "refuse"
        ? { ...planEntry(subject, change, describeError(error)), profile: subject.spec.profile }
        : [];
    });
  }

  /** The plan's decision if it still holds, and otherwise a new one. */
  async underLock(subject: Subject, { track, waited, signal }: LockedTurn): Promise<Decision> {
    const { workspace } = this.#creation;
    const planned = this.#decisionOf(subject);
    const record = await (await workspace.store()).get(keyOf(subject), signal);
    track.resources = () => looseEnds(record, subject.cloud);
    const unchanged = !waited && isDeepStrictEqual(record, this.#survey.records.get(keyText(keyOf(subject))));
    // That a recorded machine is gone is worth a second look before it is acted on.
    if (unchanged && !(planned.change === "create" && planned.record)) return planned;
    const machines = subject.cloud.existingHosts ? [] : await this.#listAgain(subject.cloud, record?.location);
    const decision = decide(subject, record, machines, this.#inMap);
    if (!isToBeMade(subject, decision)) return decision;
    const obstacles = await checkMakeable(workspace, [subject]);
    return obstacles.has(subject) ? refusal(obstacles.get(subject)) : this.#askMasters(subject, decision);
  }

  /** Throws a refusal. A map's own master can be asked only once it is up. */
  async checkWith(subject: Subject, masters: Master[], { record }: Decision): Promise<void> {
    const { workspace, options } = this.#creation;
    await checkMasters(workspace, subject, masters);
    // Whose an accepted key is, only a look at the host can tell.
    const replaceKey = Boolean(
      options.replaceKey || subject.cloud.existingHosts || subject.cloud.driver.adopts?.(subject.spec),
    );
    await checkKeys(workspace, subject, masters, { record, replaceKey });
  }

  async #askMasters(subject: Subject, decision: Decision): Promise<Decision> {
    const { workspace } = this.#creation;
    if (subject.head || !needsKey(subject.spec)) return decision;
    try {
      await this.checkWith(subject, workspace.masters.of(subject.spec), decision);
      return decision;
    } catch (error) {
      workspace.signal.throwIfAborted();
      return refusal(error);
    }
  }

  #decisionOf(subject: Subject): Decision {
    return this.#decisions.get(subject) as Decision;
  }

  /** A listing that starts after now. Those who ask while one is under way share the next. */
  #listAgain(cloud: Cloud, location: string | undefined): Promise<Machine[]> {
    const { workspace, subjects, records } = this.#creation;
    const list = async (): Promise<Machine[]> => {
      await Promise.allSettled([this.#lastListing.get(cloud)]);
      this.#nextListing.delete(cloud);
      const own = locationsUnder(cloud, subjects.values());
      const recorded = records.filter(({ provider }) => provider === cloud.provider.alias).map((one) => one.location);
      const listing = listCloud(workspace, cloud, [location, ...own, ...recorded]);
      this.#lastListing.set(cloud, listing);
      return listing;
    };
    const next = this.#nextListing.get(cloud) ?? list();
    this.#nextListing.set(cloud, next);
    return next;
  }
}

/** An existing host may turn out to need the script, whatever its record says. */
function isToBeMade({ cloud }: Subject, { change }: Decision): boolean {
  return change === "create" || change === "resume" || (change === "keep" && cloud.existingHosts);
}
