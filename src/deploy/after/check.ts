import { constants } from "node:fs";
import { access, readFile, stat } from "node:fs/promises";
import { codeOf, messageOf } from "../../common/errors.js";
import type { Problem } from "../../common/problem.js";
import type { Layer, MachineSpec } from "../../config/config.js";
import { VARIABLE } from "../../ssh/quote.js";
import { isMasterless } from "../intent.js";
import { actionOf, makesMinion, type Step, stepsOf } from "./plan.js";
import { ROOT_SETTINGS, rootsOf } from "./roots.js";
import { FUNCTION_NAME, KEYWORD, splitWords } from "./salt-words.js";
import { usesSalt } from "./step.js";

/** A problem, with the path of the setting at fault in place of its position. */
type Fault = [path: (string | number)[], code: string, message: string, fix: string];

const KINDS = ["cmd", "script", "call", "state"] as const;
const BELONGS_TO = { args: ["call", "script"], kwargs: ["call"], pillar: ["state"], export: ["cmd", "script", "call"] };
const VARIABLE_FIX = "Use letters, digits and underscores, and no digit first.";
const LAYERS: (Layer | undefined)[] = [undefined, "master", "main", "provider", "profile", "map", "command line"];

function reasonOf(error: unknown): string {
  return codeOf(error) === "ENOENT" ? "it does not exist" : messageOf(error);
}

function* shapeFaults(step: Step): Generator<Fault> {
  const kinds = KINDS.filter((kind) => step[kind] !== undefined);
  const [kind] = kinds;
  if (kind === undefined || kinds.length > 1) {
    const has = kind ? kinds.join(" and ") : "nothing to run";
    yield [kinds.slice(1, 2), "bad-step", `has ${has}`, "Give each step one of cmd, script, call and state."];
    return;
  }
  if (String(step[kind]).trim() === "") yield [[kind], "bad-step", `has an empty ${kind}`, "Say what to run."];
  else if (step.call !== undefined && !FUNCTION_NAME.test(step.call)) {
    const fix = "Write module.function, and put its arguments under args or kwargs.";
    yield [["call"], "bad-step", `calls "${step.call}", which is not the name of a function`, fix];
  }
  for (const [key, owners] of Object.entries(BELONGS_TO)) {
    if (step[key as keyof Step] === undefined || owners.includes(kind)) continue;
    yield [[key], "bad-step", `has ${key}, which a ${kind} step does not take`, `It goes with ${owners.join(" or ")}.`];
  }
  if (step.timeout === 0)
    yield [["timeout"], "bad-step", "has a timeout of 0", "Give it some seconds, or leave it out."];
}

function* textFaults(step: Step): Generator<Fault> {
  for (const name of Object.keys(step.env ?? {}).filter((each) => !VARIABLE.test(each))) {
    yield [["env", name], "bad-variable", `sets "${name}", which cannot name an environment variable`, VARIABLE_FIX];
  }
  for (const name of Object.keys(step.kwargs ?? {}).filter((each) => !KEYWORD.test(each))) {
    yield [["kwargs", name], "bad-step", `passes "${name}", which cannot name an argument`, VARIABLE_FIX];
  }
  const forShell = [step.cmd, step.unless, step.onlyif, Object.values(step.env ?? {}), step.script && step.args];
  if (forShell.flat().join("").includes("\0")) {
    yield [[], "bad-step", "has a NUL character, which no shell can take", "Remove it."];
  }
}

function* exportFaults(step: Step, earlier: Step[]): Generator<Fault> {
  if (!step.export) return;
  const { name } = step.export;
  if (!VARIABLE.test(name)) {
    yield [["export"], "bad-variable", `exports "${name}", which cannot name an environment variable`, VARIABLE_FIX];
  }
  if (earlier.some((other) => other.export?.name === name)) {
    yield [["export"], "bad-export", `exports ${name}, as an earlier step does`, "Give each value its own name."];
  }
  if (step.unless !== undefined || step.onlyif !== undefined) {
    const fix = "Make it two steps: one that acts, with the condition, and one that prints the value.";
    yield [["export"], "bad-export", `exports ${name}, but would have no value if it were skipped`, fix];
  }
}

async function scriptFaults({ script }: Step): Promise<Fault[]> {
  if (!script) return [];
  try {
    if (!/^#!.*\r\n/.test((await readFile(script)).subarray(0, 512).toString())) return [];
    return [[["script"], "bad-script", `runs ${script}, which has Windows line endings`, "Save it with LF endings."]];
  } catch (error) {
    const fix = "Give the path of a file on this machine.";
    return [[["script"], "script-not-found", `cannot read ${script}: ${reasonOf(error)}`, fix]];
  }
}

/** An existing host, an image made for masterless use, or an earlier command may bring a Salt of its own. */
function* saltFaults(spec: MachineSpec, step: Step, earlier: Step[]): Generator<Fault> {
  if (!usesSalt(step) || spec.settings.deploy || spec.provider.driver === "saltify" || isMasterless(spec)) return;
  if (earlier.length > 0 || spec.settings.inline_script.length > 0) return;
  const fix = "Use cmd or script or, if its image has Salt, set minion: {file_client: local}.";
  yield [[], "needs-salt", `needs Salt, which deploy: false does not install on ${spec.name}`, fix];
}

async function stepFaults(spec: MachineSpec, step: Step, earlier: Step[]): Promise<Fault[]> {
  const faults = [
    ...shapeFaults(step),
    ...textFaults(step),
    ...exportFaults(step, earlier),
    ...saltFaults(spec, step, earlier),
    ...(await scriptFaults(step)),
  ];
  const [index, title] = [earlier.length, `Step ${earlier.length + 1} of post_deploy`];
  return faults.map(([path, code, text, fix]) => [["post_deploy", index, ...path], code, `${title} ${text}.`, fix]);
}

function* actionFaults(spec: MachineSpec): Generator<Fault> {
  const rank = (key: string): number => LAYERS.indexOf(spec.layerOf(key));
  const without = spec.settings.deploy ? "make_minion" : "deploy";
  for (const key of ["sync_after_install", "start_action"] as const) {
    // One that was set for many machines does not apply to the few that are given no minion.
    if (!actionOf(spec, key) || makesMinion(spec) || rank(key) < rank(without)) continue;
    const message = `${key} needs a minion, and ${spec.name} has ${without}: false.`;
    yield [[key], "needs-salt", message, "Remove one of the two."];
  }
  const action = actionOf(spec, "start_action");
  if (action && (action.includes("\0") || !splitWords(action)?.some((word) => FUNCTION_NAME.test(word)))) {
    const fix = "Write a function and its arguments, such as state.apply web, and close every quote.";
    yield [["start_action"], "bad-start-action", "start_action is not a call of a Salt function.", fix];
  }
  if (spec.settings.inline_script.some((command) => command.includes("\0"))) {
    yield [["inline_script"], "bad-step", "inline_script has a NUL character, which no shell can take.", "Remove it."];
  }
}

function* rootSettingFaults(spec: MachineSpec): Generator<Fault> {
  for (const key of ROOT_SETTINGS.filter((each) => spec.settings[each] !== undefined)) {
    if (isMasterless(spec) && spec.settings.minion[key] !== undefined) {
      const fix = "Keep the one beside minion to send local folders, or the one inside it for folders on the host.";
      yield [["minion", key], "roots-twice", `${key} is set both beside minion and inside it.`, fix];
    }
    if (!isMasterless(spec) && ["profile", "map"].includes(String(spec.layerOf(key)))) {
      const fix = `Set minion: {file_client: local}, or remove ${key}.`;
      yield [
        [key],
        "roots-need-masterless",
        `${key} is sent only to a masterless host, which ${spec.name} is not.`,
        fix,
      ];
    }
  }
}

async function folderFaults(spec: MachineSpec): Promise<Fault[]> {
  const faults: Fault[] = [];
  for (const { setting, environment, index, folder } of rootsOf(spec)) {
    try {
      if (!(await stat(folder)).isDirectory()) throw new Error("it is not a folder");
      await access(folder, constants.R_OK | constants.X_OK);
    } catch (error) {
      const message = `Cannot send ${folder}, of ${setting}: ${reasonOf(error)}.`;
      faults.push([[setting, environment, index], "root-not-found", message, "Give a folder on this machine."]);
    }
  }
  return faults;
}

/** All that is wrong with what is to follow the deploy. Needs no network. */
export async function checkFollowUps(spec: MachineSpec): Promise<Problem[]> {
  const steps = stepsOf(spec);
  const ofSteps = await Promise.all(steps.map((step, index) => stepFaults(spec, step, steps.slice(0, index))));
  const faults = [...rootSettingFaults(spec), ...(await folderFaults(spec)), ...actionFaults(spec), ...ofSteps.flat()];
  if (faults.length === 0 && spec.settings.pillar_roots)
    return [...(await (await import("./own-pillar.js")).ownPillarProblems(spec))];
  return faults.map(([path, code, message, fix]) => ({ code, message, fix, at: spec.positionOf(...path) }));
}
