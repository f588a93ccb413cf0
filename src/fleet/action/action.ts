import { ConfigError, SalternError } from "../../common/errors.js";
import type { Arguments } from "../../drivers/driver.js";
import type { Result, Saltern } from "../api.js";
import { destroy } from "../destroy/destroy.js";
import { type Found, findByName } from "../machines/find.js";
import { recall } from "../machines/recall.js";
import { announcer } from "../machines/salt-events.js";
import type { Subject } from "../machines/subject.js";
import { liveMachine } from "../machines/survey.js";
import { labelsOf, pathOf, plainResult, planEntry, stopAtPlan } from "../results.js";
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
  subject: Subject,
  name: string,
  args: Arguments,
  turn: LockedTurn,
): Promise<unknown> {
  const { cloud } = subject;
  const machine = liveMachine(subject);
  if (cloud.existingHosts && name === "reboot") return rebootHost(workspace, subject, turn.signal);
  if (cloud.existingHosts && name === "show_instance") return hostDetails(workspace, subject, turn.signal);
  if (!machine)
    throw new SalternError("machine-gone", `${subject.name} is gone.`, {
      fix: `saltern -d ${subject.name} clears away its record.`,
    });
  const event = EVENTS.get(name);
  if (event) announcer(workspace, subject)(event, `${event} instance`, { name: subject.name, instance_id: machine.id });
  const act = cloud.driver.actions[name];
  if (!act) return machine.details;
  const run = (): Promise<unknown> => act(machine, args, turn.signal);
  return name === "rename" ? rename(workspace, subject, args, turn, run) : run();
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
  const plan = found.map((one) => planEntry(one, "act", name));
  const subjects = await Promise.all(found.map((known) => recall(workspace, known)));
  const early = await stopAtPlan(plan, options, errors);
  if (early) return early;
  const misuses: ConfigError[] = [];
  const tasks = [...labelsOf(subjects)].map(([subject, label]): Task => {
    const run = async (turn: LockedTurn): Promise<Ending> => {
      const output = await turn.track
        .step(name, () => perform(workspace, subject, name, args, turn))
        .catch((error) => {
          if (error instanceof ConfigError) misuses.push(error);
          throw error;
        });
      return { outcome: "done", summary: name, output };
    };
    return { name: label, path: pathOf(subject.cloud, label), lock: subject.name, run };
  });
  const work = { fun: "cloud.action", request: { action: name }, tasks, plan, errors };
  const result = tasks.length > 0 ? await runTasks(workspace, work) : plainResult({}, errors);
  // Only the driver knows an action's arguments. If it refused them for every machine, nothing was touched.
  if (misuses[0] && misuses.length === tasks.length && errors.length === 0) throw misuses[0];
  if (missing.length > 0) result.output["Not Found"] = missing;
  return result;
}
