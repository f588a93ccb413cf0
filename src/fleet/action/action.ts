import { ConfigError, SalternError } from "../../common/errors.js";
import type { Arguments } from "../../drivers/driver.js";
import type { Result, Saltern } from "../api.js";
import { destroy } from "../destroy/destroy.js";
import { findByName } from "../find/find.js";
import { recall } from "../find/recall.js";
import { withRun } from "../machine/run.js";
import { announcer } from "../machine/salt-events.js";
import { type Found, liveMachine, type Target } from "../machine/target.js";
import { displayNamesOf, identifiedEntry, pathOf, plainResult, stopAtPlan } from "../results.js";
import { type LockedTurn, runTasks, type Task } from "../run/run.js";
import type { Ending } from "../run/track.js";
import type { Workspace } from "../workspace.js";
import { hostDetails, rebootHost } from "./host-actions.js";
import { checkRename, rename } from "./rename.js";

const EVENTS = new Map([
  ["start", "starting"],
  ["stop", "stopping"],
]);

function actionsOf({ cloud }: Found): string[] {
  return [
    ...new Set([
      ...Object.keys(cloud.driver.actions),
      "destroy",
      "show_instance",
      ...(cloud.existingHosts ? ["reboot"] : []),
    ]),
  ].sort();
}

async function perform(
  workspace: Workspace,
  target: Target,
  name: string,
  args: Arguments,
  turn: LockedTurn,
): Promise<unknown> {
  const { cloud } = target;
  const machine = liveMachine(target);
  if (cloud.existingHosts && name === "reboot") return withRun(workspace, target, { turn }, rebootHost);
  if (cloud.existingHosts && name === "show_instance") return withRun(workspace, target, { turn }, hostDetails);
  if (!machine)
    throw new SalternError("machine-gone", `${target.name} is gone.`, {
      fix: `saltern -d ${target.name} clears away its record.`,
    });
  const event = EVENTS.get(name);
  if (event) announcer(workspace, target)(event, `${event} instance`, { name: target.name, instance_id: machine.id });
  const act = cloud.driver.actions[name];
  if (!act) return machine.details;
  const run = (): Promise<unknown> => act(machine, args, turn.signal);
  return name === "rename" ? rename(workspace, target, args, turn, run) : run();
}

export async function action(workspace: Workspace, options: Parameters<Saltern["action"]>[0]): Promise<Result> {
  const { action: name, args = {} } = options;
  if (name === "destroy") return destroy(workspace, options);
  const search = await findByName(workspace, options);
  const isThere = (one: Found): boolean => Boolean(one.record ?? liveMachine(one) ?? one.cloud.existingHosts);
  const found = search.found.filter(isThere);
  const missing = [...search.missing, ...search.found.filter((one) => !isThere(one)).map((one) => one.name)];
  const unable = found.find((one) => !actionsOf(one).includes(name));
  if (unable) {
    const message = `${unable.name} is under ${unable.cloud.label}, which has no action "${name}".`;
    throw new ConfigError({ code: "unknown-action", message, fix: `It has ${actionsOf(unable).join(", ")}.` });
  }
  if (name === "rename") checkRename(args, found);
  const errors = [...search.errors, ...missing.map((one) => `There is no machine called ${one}.`)];
  const plan = await Promise.all(found.map((one) => identifiedEntry(one, "act", name)));
  const targets = await Promise.all(found.map((known) => recall(workspace, known)));
  const early = await stopAtPlan(plan, options, errors);
  if (early) return early;
  const misuses: ConfigError[] = [];
  const tasks = [...displayNamesOf(targets)].map(([target, label]): Task => {
    const run = async (turn: LockedTurn): Promise<Ending> => {
      const output = await turn.track
        .step(name, () => perform(workspace, target, name, args, turn))
        .catch((error) => {
          if (error instanceof ConfigError) misuses.push(error);
          throw error;
        });
      return { outcome: "done", summary: name, output };
    };
    return { name: label, path: pathOf(target.cloud, label), lock: target.name, run };
  });
  const work = { fun: "cloud.action", request: { action: name }, tasks, plan, errors };
  const result = tasks.length > 0 ? await runTasks(workspace, work) : plainResult({}, errors);
  // Only the driver knows an action's arguments. If it refused them for every machine, nothing was touched.
  if (misuses[0] && misuses.length === tasks.length && errors.length === 0) throw misuses[0];
  if (missing.length > 0) result.output["Not Found"] = missing;
  return result;
}
