import { realpathSync } from "node:fs";
import { expandHome } from "../../common/files.js";
import type { MachineSpec } from "../../config/config.js";
import type { CreateOptions, Result, Saltern } from "../api.js";
import { recordedHead } from "../machines/recall.js";
import { chooseSpecs, readSpecs } from "../machines/select.js";
import { openSite, withSite } from "../machines/site.js";
import { headOfMap, isOwnHead, type Subject, subjectOf } from "../machines/subject.js";
import { type Survey, surveyFor, unaskedIn } from "../machines/survey.js";
import { stopAtPlan } from "../results.js";
import { type LockedTurn, runTasks, type Task, type Work } from "../run/run.js";
import type { Ending } from "../run/track.js";
import type { Workspace } from "../workspace.js";
import { checkSettings } from "./check.js";
import { Examiner } from "./examine.js";
import { keepMachine } from "./keep.js";
import type { Creation } from "./life.js";
import { asSupport, awaited, refuseWaitingHead, supportOf } from "./order.js";
import { provisionHost } from "./provision-host.js";
import { provisionMachine } from "./provision-machine.js";
import { planPruning } from "./prune.js";

const FAILED = { deployed: false };

async function takeTurn(
  creation: Creation,
  examiner: Examiner,
  subject: Subject,
  turn: LockedTurn,
  leftOut: boolean,
): Promise<Ending> {
  const { workspace } = creation;
  const examined = await examiner.underLock(subject, turn);
  const decision = leftOut ? asSupport(subject, examined) : examined;
  const refuse = (error: unknown): Ending => ({ outcome: "refused", error, leftBehind: turn.track.resources() });
  if (decision.change === "refuse") return refuse(decision.error);
  subject.machine = decision.machine;
  if (leftOut || (decision.change === "keep" && !subject.cloud.existingHosts)) {
    subject.record = decision.record;
    if (subject.record) subject.head = recordedHead(subject);
    return withSite(workspace, subject, turn.signal, (site) => keepMachine(creation, subject, turn, site));
  }
  const site = await openSite(workspace, subject, turn.signal);
  try {
    if (subject.head && !isOwnHead(subject)) {
      const error = await examiner.checkWith(subject, site.masters, decision).catch((refused) => refused);
      if (error) return refuse(error);
    }
    const provision = subject.cloud.existingHosts ? provisionHost : provisionMachine;
    return await provision(creation, subject, turn, site, decision);
  } finally {
    site.close();
  }
}

/** With a provider in the dark, no plan can be trusted. Each machine fails, and nothing is changed. */
function stopped(
  workspace: Workspace,
  subjects: Subject[],
  { unasked }: Survey,
  options: CreateOptions,
): Promise<Result> {
  const [first] = unasked.values();
  const tasks = subjects.map(({ name, cloud }): Task => {
    const error = unasked.get(cloud.label) ?? first;
    return { name, path: [name], failure: FAILED, run: async () => ({ outcome: "refused", error }) };
  });
  return runTasks(workspace, { ...jobOf(options), tasks });
}

function jobOf({ profile, map, roster, fleet, hard }: CreateOptions): Pick<Work, "fun" | "request"> {
  return { fun: map === undefined ? "cloud.profile" : "cloud.map_run", request: { profile, map, roster, fleet, hard } };
}

async function apply(workspace: Workspace, options: CreateOptions, all: MachineSpec[]): Promise<Result> {
  const { map, roster, fleet, dryRun } = options;
  const real = (file: string | undefined): string | undefined => file && realpathSync(expandHome(file));
  const origin = { map: real(map), roster: real(roster), fleet };
  const pruning = options.hard ? await planPruning(workspace, options, origin, all) : undefined;
  const head = map === undefined ? undefined : headOfMap(all);
  const specs = chooseSpecs(all, { ...options, exclude: pruning?.exclude ?? options.exclude });
  const chosen = await Promise.all(specs.map((spec) => subjectOf(workspace, spec, head)));
  const support = await supportOf(workspace, chosen, all, head);
  const subjects = [...support, ...chosen];
  refuseWaitingHead(head, subjects);
  await checkSettings(workspace, chosen);

  const found = await surveyFor(workspace, subjects);
  if (found.unasked.size > 0) {
    if (!dryRun) return stopped(workspace, chosen, found, options);
    return (await stopAtPlan([], options, unaskedIn(found))) as Result;
  }
  const byName = new Map(subjects.map((subject) => [subject.name, subject]));
  const creation = { workspace, options, origin, subjects: byName, records: [...found.records.values()] };
  const examiner = new Examiner(creation, found);
  await examiner.examine(subjects);
  if (dryRun) await examiner.lookAtHosts(chosen);
  const plan = [
    ...examiner.entriesOfSupport(support),
    ...chosen.map((subject) => examiner.entryOf(subject)),
    ...(pruning?.plan ?? []),
  ];
  const errors = pruning?.errors ?? [];
  const early = await stopAtPlan(plan, options, errors);
  if (early) return early;

  const tasks = new Map<string, Task>();
  for (const [index, subject] of subjects.entries()) {
    const { name } = subject;
    const run = (turn: LockedTurn): Promise<Ending> =>
      takeTurn(creation, examiner, subject, turn, index < support.length);
    tasks.set(name, { name, path: [name], lock: name, failure: FAILED, run });
  }
  for (const subject of subjects) {
    (tasks.get(subject.name) as Task).requires = awaited(subject).flatMap((name) => tasks.get(name) ?? []);
  }
  return runTasks(workspace, {
    ...jobOf(options),
    tasks: [...tasks.values(), ...(pruning?.tasks ?? [])],
    plan,
    errors,
  });
}

export async function create(workspace: Workspace, options: CreateOptions): Promise<Result> {
  return apply(workspace, options, await readSpecs(workspace.config, options));
}

export async function bootstrap(workspace: Workspace, request: Parameters<Saltern["bootstrap"]>[0]): Promise<Result> {
  const { host, id = host, settings, ...options } = request;
  return apply(workspace, options, [
    await workspace.config.withoutProfile(id, "saltify", { ...settings, ssh_host: host }),
  ]);
}
