import type { Mapping } from "../../common/data.js";
import { maskDeep } from "../../common/secrets.js";
import type { HostContext } from "../context.js";
import { isMasterless } from "../intent.js";
import { platformOf } from "../platform/index.js";
import { commandFailed, show } from "./command-output.js";
import { holdSecret, valuesOf } from "./exports.js";
import { syncFunction, syncOnHost, syncThroughMaster } from "./modules.js";
import { callAwaitingModule } from "./new-module.js";
import {
  type FollowUp,
  followUpsOf,
  HAS_TREE,
  keepsTree,
  makesMinion,
  type Progress,
  progressOf,
  type Step,
  takesTree,
} from "./plan.js";
import { describeAnswer, maskAnswer } from "./salt-answer.js";
import { demandSuccess, saltFailed } from "./salt-call.js";
import { FUNCTION_NAME, splitWords, wordsAsTyped } from "./salt-words.js";
import { runStep, type StepReport, usesSalt, type Values } from "./step.js";
import { type SentRoots, sendRoots, sendsAllModules } from "./sync.js";

/** The fields that follow-ups add to a machine's result. */
export const FOLLOW_UP_RESULTS: readonly string[] = ["sync", "sync_after_install", "ret", "post_deploy"];

interface FollowUpContext extends HostContext {
  /** The values exported by the machines that this one requires. Asked only when a step is about to run. */
  imports(): Promise<Values>;
  /** Each follow-up adds to it as it ends, so a failure loses none. */
  output: Mapping;
  /** Runs `work` as a named, timed step of the machine. A failure in it becomes the result's `failed_step`. */
  step<T>(name: string, work: () => Promise<T>): Promise<T>;
}

/** One machine's follow-ups in one run. */
class FollowUps {
  readonly #context: FollowUpContext;
  readonly #all: FollowUp[];
  readonly #steps = new Map<Step, StepReport>();
  #progress: Progress;
  #roots: SentRoots | undefined;
  #modulesCurrent = false;
  #imports: Values | undefined;

  constructor(context: FollowUpContext) {
    this.#context = context;
    this.#progress = progressOf(context.record.value);
    this.#all = followUpsOf(context.spec);
    for (const each of this.#all) {
      if (each.kind !== "post_deploy") continue;
      this.#steps.set(each.step, { name: each.step.name, outcome: this.#isDone(each) ? "done-earlier" : "not-run" });
    }
  }

  async run(): Promise<void> {
    try {
      await this.#sendRoots();
      for (const followUp of this.#all.filter((each) => !this.#isDone(each))) {
        this.#context.signal.throwIfAborted();
        await this.#perform(followUp);
      }
    } finally {
      const defined = (report: StepReport): Mapping =>
        Object.fromEntries(Object.entries(report).filter(([, value]) => value !== undefined));
      if (this.#steps.size > 0) this.#context.output.post_deploy = maskDeep([...this.#steps.values()].map(defined));
    }
  }

  #isDone({ id }: FollowUp): boolean {
    return this.#progress.followUps.includes(id);
  }

  /** Forgets what is no longer in the settings, so that a step which is changed back runs again. */
  async #save(id: string, exported: Values = {}): Promise<void> {
    const current = new Set([HAS_TREE, ...this.#all.map((each) => each.id)]);
    const names = new Set([...this.#steps.keys()].map((step) => !step.export?.secret && step.export?.name));
    const kept = Object.entries(this.#progress.exports).filter(([name]) => names.has(name));
    this.#progress = {
      followUps: [...this.#progress.followUps.filter((each) => current.has(each)), id],
      exports: { ...Object.fromEntries(kept), ...exported },
    };
    await this.#context.record.save({ ...this.#progress });
  }

  /** A minion that is known to work. Any other is asked to sync only if a step needs Salt. */
  get #provedMinion(): boolean {
    const { spec, masters } = this.#context;
    const { verify } = spec.settings;
    return (
      makesMinion(spec) && verify !== "none" && (isMasterless(spec) || (masters.length > 0 && verify !== "pending"))
    );
  }

  async #sendRoots(): Promise<void> {
    const context = this.#context;
    if (!takesTree(context.spec)) return;
    const pillar = await context.pillar();
    if (!keepsTree(context.spec, this.#progress) && Object.keys(pillar).length === 0) return;
    await context.step("sync", async () => {
      this.#roots = await sendRoots(context, pillar);
      context.output.sync = this.#roots.changes;
      if (!this.#progress.followUps.includes(HAS_TREE)) await this.#save(HAS_TREE);
      if (this.#provedMinion) await this.#sync("all");
    });
  }

  async #sync(kind: string): Promise<string[]> {
    const context = this.#context;
    const [master] = context.masters;
    const fun = syncFunction(kind);
    const all = this.#roots !== undefined || fun === syncFunction("all");
    const synced =
      (await this.#roots?.syncModules()) ??
      (await (master && this.#provedMinion && !isMasterless(context.spec)
        ? syncThroughMaster(context, master, fun)
        : syncOnHost(context, fun)));
    this.#modulesCurrent ||= all;
    return synced;
  }

  async #needModules(needsSalt: boolean): Promise<void> {
    if (this.#modulesCurrent || !(needsSalt || this.#provedMinion)) return;
    await this.#context.step("sync", () => this.#sync("all"));
  }

  /** A step is stored as done before it is reported as done. */
  async #perform(followUp: FollowUp): Promise<void> {
    const context = this.#context;
    if (followUp.kind === "post_deploy") return this.#runStep(followUp.step, followUp.id);
    const { kind, text } = followUp;
    if (kind === "start_action") await this.#needModules(true);
    await context.step(kind, async () => {
      if (kind === "sync_after_install") context.output.sync_after_install = await this.#sync(text);
      else if (kind === "start_action") await runStartAction(context, text);
      else await runInline(context, text);
      await this.#save(followUp.id);
    });
  }

  async #runStep(step: Step, id: string): Promise<void> {
    const context = this.#context;
    const steps = [...this.#steps.keys()];
    // A host that keeps its own file roots may have been given modules by what ran before.
    if (usesSalt(step) && isMasterless(context.spec) && !sendsAllModules(context.spec)) this.#modulesCurrent = false;
    await this.#needModules(usesSalt(step));
    await context.step(`post_deploy: ${step.name}`, async () => {
      this.#imports ??= await context.imports();
      const own = await valuesOf(context, this.#progress, steps.slice(0, steps.indexOf(step)), this.#imports);
      const value = await runStep(context, step, { ...this.#imports, ...own }, this.#steps.get(step) as StepReport);
      if (step.export?.secret) holdSecret(context.spec, step.export.name, value);
      await this.#save(id, step.export && !step.export.secret ? { [step.export.name]: value } : {});
    });
  }
}

async function runStartAction(context: FollowUpContext, action: string): Promise<void> {
  const words = splitWords(action) ?? [];
  const fun = words.find((word) => FUNCTION_NAME.test(word)) ?? action;
  const request = { fun, subject: `the start_action ${fun}`, words: wordsAsTyped(words) };
  const answer = await callAwaitingModule(context, request);
  show(context, `${answer.log}\n${describeAnswer(answer.value)}`);
  context.output.ret = maskAnswer(answer.value);
  demandSuccess(request, answer);
  if (answer.value === false) throw saltFailed(request.subject, `${fun} returned False.`);
}

async function runInline(context: FollowUpContext, command: string): Promise<void> {
  const subject = `command ${context.spec.settings.inline_script.indexOf(command) + 1} of inline_script`;
  const ran = await platformOf(context).runCommand(command, { subject });
  if (ran.code !== 0) throw commandFailed(subject, ran);
}

/** Runs what the record does not show as done. With nothing to do, it does not log in. */
export function runFollowUps(context: FollowUpContext): Promise<void> {
  return new FollowUps(context).run();
}
