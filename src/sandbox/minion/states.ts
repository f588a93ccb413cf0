import { existsSync } from "node:fs";
import { isMapping, type Mapping, mergeDeep } from "../../common/data.js";
import { messageOf } from "../../common/errors.js";
import { cannot } from "../exit.js";
import { namesInTop, readSls } from "../roots.js";
import { syncAll } from "./custom-modules.js";
import type { Minion, Outcome } from "./minion.js";
import { runShell } from "./shell.js";
import { STATE_FUNCTIONS, type StateResult, unchanged } from "./state-functions.js";

interface State {
  sls: string;
  id: string;
  module: string;
  fun: string;
  name: string;
  args: Mapping;
}

const COMMON_ARGUMENTS = ["name", "require", "unless", "onlyif", "creates"];
const NO_TOP = {
  "no_|-states_|-states_|-None": {
    ...unchanged(false, "No Top file or master_tops data matches found."),
    name: "No States",
    __run_num__: 0,
  },
};

function statesOf(sls: string, id: string, body: unknown): State[] {
  const declared = typeof body === "string" ? { [body]: [] } : body;
  if (!isMapping(declared)) throw new Error(`ID ${id} in SLS ${sls} is not a dictionary`);
  return Object.entries(declared).map(([key, items]) => {
    if (!Array.isArray(items)) throw new Error(`State '${id}' in SLS '${sls}' is not formed as a list`);
    const [module = "", fun = String(items.find((item) => typeof item === "string"))] = key.split(".");
    const args: Mapping = Object.assign({}, ...items.filter(isMapping));
    return { sls, id, module, fun, name: String(args.name ?? id), args };
  });
}

async function compile(minion: Minion, names: string[], pillar: Mapping, seen = new Set<string>()): Promise<State[]> {
  const states: State[] = [];
  for (const name of names) {
    if (seen.has(name)) continue;
    seen.add(name);
    const data = await readSls(minion.files, name, { pillar, grains: minion.grains });
    if (!data) throw new Error(`No matching sls found for '${name}' in env 'base'`);
    const { include = [], extend, exclude, ...declared } = data;
    if (extend || exclude) throw new Error(cannot(`apply the extend or exclude in the SLS '${name}'`));
    states.push(...(await compile(minion, [include].flat().map(String), pillar, seen)));
    states.push(...Object.entries(declared).flatMap(([id, body]) => statesOf(name, id, body)));
  }
  return states;
}

/** Why `unless`, `onlyif` or `creates` makes the state needless, if one does. */
async function reasonToSkip({ unless, onlyif, creates, cwd, env }: Mapping): Promise<string | undefined> {
  const allSucceed = async (commands: unknown): Promise<boolean> => {
    for (const command of [commands].flat()) if ((await runShell(command, { cwd, env })).retcode !== 0) return false;
    return true;
  };
  if (onlyif !== undefined && !(await allSucceed(onlyif))) return "onlyif condition is false";
  if (unless !== undefined && (await allSucceed(unless))) return "unless condition is true";
  if (creates !== undefined && [creates].flat().every((path) => existsSync(String(path)))) return `${creates} exists`;
  return undefined;
}

async function execute({ module, fun, name, args }: State, pillar: Mapping): Promise<StateResult> {
  const known = STATE_FUNCTIONS.get(`${module}.${fun}`);
  if (!known) return unchanged(false, cannot(`run the state ${module}.${fun}`));
  const unknown = Object.keys(args).find((key) => !COMMON_ARGUMENTS.includes(key) && !known.takes.includes(key));
  if (unknown) return unchanged(false, cannot(`take "${unknown}" in the state ${module}.${fun}`));
  try {
    const reason = await reasonToSkip(args);
    return reason ? unchanged(true, reason) : await known.run(name, args, pillar);
  } catch (error) {
    return unchanged(false, `An exception occurred in this state: ${messageOf(error)}`);
  }
}

function isNamedBy(requisite: unknown, state: State): boolean {
  const [kind, name] = (isMapping(requisite) && Object.entries(requisite)[0]) || ["id", requisite];
  if (kind === "sls") return state.sls === name;
  return (kind === "id" || kind === state.module) && (state.id === name || state.name === name);
}

/** Runs states in the order written, each after those that it requires. */
async function runStates(states: State[], pillar: Mapping): Promise<Outcome> {
  const succeeded = new Map<State, boolean>();
  const report: Record<string, Mapping> = {};
  const unmetNeed = async (state: State): Promise<string | undefined> => {
    const failed: string[] = [];
    for (const requisite of [state.args.require ?? []].flat()) {
      const needed = states.filter((other) => isNamedBy(requisite, other));
      if (needed.length === 0) return `The following requisites were not found: ${JSON.stringify(requisite)}`;
      for (const other of needed) if (!(await run(other))) failed.push(`${other.sls}.${other.id}`);
    }
    return failed.length > 0 ? `One or more requisite failed: ${failed.join(", ")}` : undefined;
  };
  const run = async (state: State): Promise<boolean> => {
    if (succeeded.has(state)) return succeeded.get(state) === true;
    // Counting it as failed until it has run ends a loop of requisites.
    succeeded.set(state, false);
    const { sls, id, module, fun, name } = state;
    const unmet = await unmetNeed(state);
    const start = new Date();
    const outcome = unmet ? unchanged(false, unmet) : await execute(state, pillar);
    const timing = { start_time: `${start.toISOString().slice(11, -1)}000`, duration: Date.now() - start.getTime() };
    const place = { __sls__: sls, __id__: id, __run_num__: Object.keys(report).length };
    report[[module, id, name, fun].join("_|-")] = { name, ...outcome, ...timing, ...place };
    succeeded.set(state, outcome.result);
    return outcome.result;
  };
  for (const state of states) await run(state);
  return { value: report, retcode: [...succeeded.values()].includes(false) ? 2 : 0 };
}

/** `state.apply`: the SLS files named or, with none, those of the top file. A fault in them is a list of messages. */
export async function applyStates(minion: Minion, { mods, pillar: given, saltenv, test }: Mapping): Promise<Outcome> {
  if (test || (saltenv ?? "base") !== "base") throw new Error(cannot("apply states with test=True or outside base"));
  const pillar = mergeDeep(await minion.pillar(), isMapping(given) ? given : {});
  if (Array.isArray(pillar._errors)) {
    return { value: ["Pillar failed to render with the following messages:", ...pillar._errors], retcode: 5 };
  }
  let states: State[];
  try {
    const names = mods ? String(mods).split(",") : await namesInTop(minion.files, minion.id, minion.grains);
    if (names.length === 0) return { value: NO_TOP, retcode: 2 };
    if (!mods) await syncAll(minion);
    states = await compile(minion, names, pillar);
  } catch (error) {
    return { value: [messageOf(error)], retcode: 1 };
  }
  return runStates(states, pillar);
}
