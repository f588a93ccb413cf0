import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import type { Problem } from "../../common/problem.js";
import type { Explanation, MachineSpec } from "../../config/config.js";
import { checkScript, problemsOf } from "../../deploy/check.js";
import { userdataOf } from "../../deploy/userdata.js";
import type { Selection } from "../api.js";
import { chooseSpecs, readSpecs } from "../find/select.js";
import { mapMasterFor, masterOfMap, type Target } from "../machine/target.js";
import type { Workspace } from "../workspace.js";
import { loginProblems, settingsProblems, throwIfAny, withoutWarnings } from "./checks.js";

/** Files are often reviewed on a computer that has none of the keys to log in with, so their lack is no error here. */
function withoutMissingKeys({ config }: Workspace, spec: MachineSpec, problems: Problem[]): Problem[] {
  const absent = Object.entries(spec.settings)
    .filter(([name, path]) => name.includes("key") && typeof path === "string" && isAbsolute(path) && !existsSync(path))
    .map(([name]) => spec.positionOf(name));
  return problems.filter((problem) => {
    const isAbsent = problem.code === "ssh-agent-missing" || (problem.at !== undefined && absent.includes(problem.at));
    if (isAbsent) config.warn(problem);
    return !isAbsent && problem.code !== "ssh-no-login";
  });
}

async function templateProblems(workspace: Workspace, spec: MachineSpec): Promise<Problem[]> {
  const { config, scripts, signal, report } = workspace;
  // The pillar that templates see would have to be read from etcd.
  if (config.opts.ext_pillar && (await import("../../etcd/pillar.js")).hasPillar(config)) return [];
  const sources = { scripts, opts: config.opts, pillar: async () => ({}), signal };
  const script = () => spec.settings.deploy && scripts.local(spec) && checkScript(spec, sources, report);
  return [...(await problemsOf(() => userdataOf(workspace, spec))), ...(await problemsOf(script))];
}

/** The checks of a dry run that need no network, as if each machine were still to be made. */
async function checkOffline(
  workspace: Workspace,
  { map }: Selection,
  all: MachineSpec[],
  chosen: MachineSpec[],
): Promise<void> {
  const ofMap = map === undefined ? undefined : masterOfMap(all);
  const awaitsEtcd = ({ written }: Pick<MachineSpec, "written">): boolean =>
    JSON.stringify(written).includes('"sdb://');
  const targets: Target[] = [];
  for (const spec of chosen.filter((one) => !awaitsEtcd(one))) {
    const cloud = await workspace.cloud(spec.provider);
    targets.push({ name: spec.name, cloud, spec, mapMaster: mapMasterFor(spec, ofMap) });
  }
  const problems = await settingsProblems(workspace, targets);
  for (const target of targets) {
    const { cloud, spec } = target;
    const found = [...(await loginProblems(workspace, target)), ...((await cloud.driver.checkOffline?.(spec)) ?? [])];
    problems.push(...withoutMissingKeys(workspace, spec, withoutWarnings(workspace, found)));
    problems.push(...(await templateProblems(workspace, spec)));
  }
  throwIfAny(problems);
}

/** `--explain`. */
export async function explain(workspace: Workspace, selection: Selection): Promise<Record<string, Explanation>> {
  const { config } = workspace;
  const all = await readSpecs(config, selection);
  const chosen = chooseSpecs(all, selection);
  await checkOffline(workspace, selection, all, chosen);
  return Object.fromEntries(chosen.map((spec) => [spec.name, config.explain(spec)]));
}
