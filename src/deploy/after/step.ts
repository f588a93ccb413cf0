// One step of `post_deploy`. Every attempt is a new process, so it sees all that earlier steps installed.

import { isMapping, type Mapping } from "../../common/data.js";
import { messageOf, SalternError, sentence } from "../../common/errors.js";
import { MASK, mask, registerSecret } from "../../common/secrets.js";
import { seconds, sleep } from "../../common/wait.js";
import { typedKeys } from "../../config/scalars.js";
import type { HostContext } from "../context.js";
import { platformOf } from "../platform/index.js";
import type { CommandOptions } from "../platform/platform.js";
import { commandFailed, show } from "./command-output.js";
import { callAwaitingModule } from "./new-module.js";
import type { Step } from "./plan.js";
import { asText, describeAnswer, maskAnswer } from "./salt-answer.js";
import { demandSuccess, saltFailed } from "./salt-call.js";
import { wordsOfValues } from "./salt-words.js";
import { runScript } from "./script.js";

export type Values = Record<string, string>;

/** What Salt 3008 puts in place of a value from pillar: all that was printed, or a value in JSON or YAML. */
const MASKED_BY_SALT = /^(local:)?\s*\*{10}\s*$|["']\*{10}["']/;
const READS_PILLAR = /^pillar\.(get|fetch|item|items|data|raw|ext)$/;

/** A step's entry in the result, filled in as it runs. Not yet masked. */
export interface StepReport {
  name: string;
  outcome: "done" | "skipped" | "failed" | "done-earlier" | "not-run";
  attempts?: number;
  /** Why it was skipped, or how it failed. */
  comment?: string;
  /** A command's stdout, or a function's answer. */
  output?: unknown;
  stderr?: string;
}

interface Attempt {
  target: HostContext;
  step: Step;
  values: Values;
  options: CommandOptions;
  report: StepReport;
}

/** Puts exported values in place of `${NAME}`. Any other such text may be meant for a shell, and stays. */
function fillIn<T>(data: T, values: Values): T {
  if (typeof data === "string") {
    return data.replace(/\$\{(\w+)\}/g, (all, name) => (Object.hasOwn(values, name) ? String(values[name]) : all)) as T;
  }
  if (Array.isArray(data)) return data.map((item) => fillIn(item, values)) as T;
  if (!isMapping(data) || data instanceof Date) return data;
  const filled = Object.fromEntries(Object.entries(data).map(([key, item]) => [key, fillIn(item, values)]));
  typedKeys.set(filled, typedKeys.get(data) ?? new Set());
  return filled as T;
}

async function runCommand({ target, step, options, report }: Attempt): Promise<string> {
  const secret = step.export?.secret === true;
  const args = (step.args ?? []).map((arg) => (arg instanceof Number ? String(arg) : asText(arg)));
  const ran = step.script
    ? await runScript(target, { file: step.script, args }, { ...options, quiet: secret })
    : await platformOf(target).runCommand(step.cmd ?? "", { ...options, quiet: secret });
  const value = ran.stdout.replace(/[\r\n]+$/, "");
  // Even a step that failed may have printed its secret.
  if (secret) registerSecret(value);
  if (secret) show(target, ran.stderr);
  Object.assign(report, { output: secret ? MASK : value, stderr: ran.stderr.trimEnd() || undefined });
  if (ran.code !== 0) throw commandFailed(options.subject, secret ? { ...ran, stdout: "" } : ran);
  if (step.export && ran.cut) {
    throw new SalternError(
      "export-too-long",
      `${sentence(options.subject)} printed 64 KiB or more, too much to export.`,
    );
  }
  return value;
}

async function runFunction({ target, step, values, options, report }: Attempt): Promise<string> {
  const fun = step.call ?? "state.apply";
  const [args, kwargs]: [unknown[] | undefined, Mapping | undefined] = step.state
    ? [[step.state.join(",")], step.pillar && { pillar: step.pillar }]
    : [step.args, step.kwargs];
  const secret = step.export?.secret === true;
  // A minion reports each call to its master, which would keep the answer among its jobs.
  const flags = secret ? ["--no-return-event"] : [];
  const words = [...flags, "--", fun, ...wordsOfValues(fillIn(args, values), fillIn(kwargs, values))];
  let answer = await callAwaitingModule(target, { ...options, fun, words });
  // Older releases refuse the argument, so it is given only to a Salt that has shown that it masks.
  if (
    step.export &&
    READS_PILLAR.test(fun) &&
    !(kwargs && "unmask" in kwargs) &&
    MASKED_BY_SALT.test(asText(answer.value))
  )
    answer = await callAwaitingModule(target, { ...options, fun, words: [...words, "unmask=True"] });
  const value = answer.value === null ? "" : asText(answer.value);
  if (secret) registerSecret(value);
  show(target, secret ? answer.log : `${answer.log}\n${describeAnswer(answer.value)}`);
  report.output = secret ? MASK : maskAnswer(answer.value);
  demandSuccess({ fun, subject: options.subject }, answer);
  // This is how `service.start` and its like fail, with a return code of 0.
  if (answer.value === false && !step.export) throw saltFailed(options.subject, `${fun} returned False.`);
  return value;
}

async function reasonToSkip({ target, step, options }: Attempt): Promise<string | undefined> {
  const succeeds = async (key: string, command: string): Promise<boolean> => {
    const subject = `the ${key} of ${options.subject}`;
    return (await platformOf(target).runCommand(command, { ...options, subject, quiet: true })).code === 0;
  };
  if (step.onlyif !== undefined && !(await succeeds("onlyif", step.onlyif))) return "Its onlyif command failed.";
  if (step.unless !== undefined && (await succeeds("unless", step.unless))) return "Its unless command succeeded.";
  return undefined;
}

async function attemptOnce(attempt: Attempt): Promise<string> {
  const { step, options, report } = attempt;
  const reason = await reasonToSkip(attempt);
  if (reason) {
    Object.assign(report, { outcome: "skipped", comment: reason });
    return "";
  }
  const value = await (usesSalt(step) ? runFunction(attempt) : runCommand(attempt));
  if (step.export && (value.trim() === "" || value.includes("\0"))) {
    throw new SalternError("nothing-to-export", `${sentence(options.subject)} gave no text for ${step.export.name}.`, {
      fix: "Have it print the value on stdout.",
    });
  }
  if (step.export && MASKED_BY_SALT.test(value)) {
    throw new SalternError(
      "export-masked",
      `Salt has masked the value of ${step.export.name}, as 3008 does with pillar.`,
      {
        fix: "Pass unmask=True to the function that reads it.",
      },
    );
  }
  if (step.export && !step.export.secret && mask(value) !== value) {
    throw new SalternError(
      "export-holds-secret",
      `The value of ${step.export.name} holds a secret, and would be stored.`,
      {
        fix: `Write export: {name: ${step.export.name}, secret: true}.`,
      },
    );
  }
  report.outcome = "done";
  return value;
}

export function usesSalt(step: Step): boolean {
  return step.call !== undefined || step.state !== undefined;
}

/** Gives the step's output as text. `values` are the exported values that it may use. */
export async function runStep(target: HostContext, step: Step, values: Values, report: StepReport): Promise<string> {
  const env = { ...values, ...fillIn(step.env, values) };
  const options = { subject: `the step "${step.name}"`, env, timeout: step.timeout };
  const { attempts, interval } = step.retry ?? { attempts: 1, interval: 0 };
  for (let count = 1; ; count++) {
    Object.assign(report, { outcome: "failed", attempts: count, output: undefined, stderr: undefined });
    try {
      return await attemptOnce({ target, step, values, options, report });
    } catch (error) {
      if (count >= attempts || target.signal.aborted) {
        report.comment = messageOf(error);
        throw error;
      }
      show(target, `${messageOf(error)} Attempt ${count + 1} of ${attempts} follows in ${seconds(interval * 1000)}.`);
      await sleep(interval * 1000, target.signal);
    }
  }
}
