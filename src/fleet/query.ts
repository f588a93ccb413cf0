import type { Mapping } from "../common/data.js";
import { ConfigError, describeError } from "../common/errors.js";
import type { Machine } from "../drivers/driver.js";
import type { Result, Saltern } from "./api.js";
import { findInFile, providerOf } from "./find/find.js";
import { warnUnasked, withMasterHosts } from "./find/master-hosts.js";
import { isFromFile } from "./find/select.js";
import { allIn, surveyAll, unaskedIn } from "./find/survey.js";
import { pick } from "./find/targets.js";
import { isOtherProjects } from "./identity.js";
import { type Found, liveMachine } from "./machine/target.js";
import { pathOf, plainResult, put } from "./results.js";
import type { Workspace } from "./workspace.js";

type QueryOptions = NonNullable<Parameters<Saltern["query"]>[0]>;

function viewOf({ config }: Workspace, fields: QueryOptions["fields"]): (machine: Machine) => Mapping {
  if (fields === "full") return ({ details }) => details;
  if (fields !== "selected") return ({ summary }) => summary;
  const wanted = config.run["query.selection"];
  if (wanted.length > 0)
    return ({ details }) => Object.fromEntries(Object.entries(details).filter(([key]) => wanted.includes(key)));
  const fix = "List them under `query.selection` in the main configuration file.";
  throw new ConfigError({ code: "no-selection", message: "No fields are selected to show.", fix });
}

/** Of two machines with one name, a live one keeps it, and the other has its id added. */
function tabulate(known: Found[], view: (machine: Machine) => Mapping): Mapping {
  const output: Mapping = {};
  const taken = new Set<string>();
  for (const one of [...known.filter(liveMachine), ...known.filter((other) => !liveMachine(other))]) {
    const { cloud, machine } = one;
    if (!machine) continue;
    const key = `${cloud.label}/${machine.name}`;
    put(output, pathOf(cloud, taken.has(key) ? `${machine.name} (${machine.id})` : machine.name), view(machine));
    taken.add(key);
  }
  return output;
}

async function queryFile(
  workspace: Workspace,
  options: QueryOptions,
  view: (machine: Machine) => Mapping,
): Promise<Result> {
  const { found, errors, survey } = await findInFile(workspace, options);
  const heard = await withMasterHosts(workspace, found, survey, warnUnasked(workspace));
  const others = new Map(heard.slice(found.length).map(({ name, machine }) => [name, machine]));
  const output: Mapping = {};
  for (const one of heard.slice(0, found.length)) {
    const machine = liveMachine(one) ?? (one.cloud.existingHosts ? others.get(one.name) : undefined);
    put(output, pathOf(one.cloud, one.name), machine ? view(machine) : "Absent");
  }
  return plainResult(output, errors);
}

export async function query(workspace: Workspace, options: QueryOptions): Promise<Result> {
  const view = viewOf(workspace, options.fields);
  if (isFromFile(options)) return queryFile(workspace, options, view);
  const survey = await surveyAll(workspace, await providerOf(workspace, options));
  // A cloud's listing shows all that the account holds, but another project's hosts are only records.
  const listed = allIn(survey).filter((found) => !(found.cloud.existingHosts && isOtherProjects(found)));
  const known = await withMasterHosts(workspace, listed, survey, warnUnasked(workspace));
  const errors = unaskedIn(survey);
  for (const { refusal } of listed.filter((found) => found.refusal && !isOtherProjects(found)))
    workspace.report({ type: "warning", problem: { code: refusal?.code ?? "", message: describeError(refusal) } });
  for (const { message } of survey.damaged)
    workspace.report({ type: "warning", problem: { code: "record-damaged", message } });
  return plainResult(tabulate(errors.length > 0 ? known : pick(known, options), view), errors);
}
