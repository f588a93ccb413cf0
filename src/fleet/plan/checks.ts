import { ConfigError } from "../../common/errors.js";
import { formatProblem, type Problem } from "../../common/problem.js";
import type { MachineSpec } from "../../config/config.js";
import { checkDeploy, checkScript, problemsOf } from "../../deploy/check.js";
import { levelOf, minionIdOf, needsKey } from "../../deploy/intent.js";
import { keyTaken, mayReplace, refuseRejected } from "../../deploy/preseed.js";
import { userdataOf } from "../../deploy/userdata.js";
import { askedVersion, checkSaltVersion, warnIfNewer } from "../../deploy/versions.js";
import { needsLogin } from "../../drivers/kit/login.js";
import type { Master } from "../../master/master.js";
import { masterLogin } from "../../master/open.js";
import type { MachineRecord } from "../../store/record.js";
import type { Target } from "../machine/target.js";
import { hasMasterAccess } from "../masters.js";
import type { Workspace } from "../workspace.js";
import { unknownIgnores } from "./changes.js";
import { warnOfBypassedMaster, warnOfOtherMaster } from "./master-address.js";

// The checks before anything is made. Nothing here changes anything.

/** Machines of one profile share its faults, which are told once. */
export function throwIfAny(problems: Problem[]): void {
  const distinct = new Map(problems.map((problem) => [formatProblem(problem), problem]));
  if (distinct.size > 0) throw new ConfigError([...distinct.values()]);
}

function sharedIds(targets: Target[]): Problem[] {
  const owners = new Map<string, string>();
  return targets.flatMap(({ name, spec, mapMaster }) => {
    if (!needsKey(spec)) return [];
    const id = minionIdOf(spec);
    const key = JSON.stringify([id, mapMaster?.name ?? spec.settings.master_access]);
    const owner = owners.get(key) ?? name;
    owners.set(key, owner);
    if (owner === name) return [];
    const message = `${owner} and ${name} would both have the minion id "${id}".`;
    return { code: "duplicate-minion-id", at: spec.positionOf("minion", "id"), message, fix: "Give each its own." };
  });
}

/** A host has one minion, so the second of two names would replace the first. */
function sharedHosts(targets: Target[]): Problem[] {
  const owners = new Map<string, string>();
  return targets.flatMap(({ name, cloud, spec }) => {
    const { deploy, ssh_host = name, ssh_port = 22, ssh_gateway, gateway, minion_config_dir } = spec.settings;
    if (!cloud.existingHosts || !deploy) return [];
    const key = JSON.stringify([
      ssh_host.toLowerCase(),
      ssh_port,
      ssh_gateway ?? gateway?.ssh_gateway,
      minion_config_dir,
    ]);
    const owner = owners.get(key) ?? name;
    owners.set(key, owner);
    if (owner === name) return [];
    const message = `${owner} and ${name} are both the host ${ssh_host}, which can be only one minion.`;
    return { code: "duplicate-host", at: spec.positionOf("ssh_host"), message, fix: "Give each its own ssh_host." };
  });
}

async function masterLoginProblems({ connector }: Workspace, spec: MachineSpec): Promise<Problem[]> {
  const logins = [spec.settings.master_access]
    .flat()
    .flatMap((one) => (typeof one === "object" && "ssh" in one ? one.ssh : []));
  const found = await Promise.all(logins.map((login) => connector.check(masterLogin(login))));
  return found
    .flat()
    .map(({ setting, ...problem }) => ({ ...problem, at: spec.positionOf("master_access", "ssh", ...setting) }));
}

/** What can be told from the settings and local files alone. */
export async function settingsProblems(workspace: Workspace, targets: Target[]): Promise<Problem[]> {
  const problems = [...sharedIds(targets), ...sharedHosts(targets)];
  warnOfBypassedMaster(workspace, targets);
  for (const target of targets.filter(({ spec }) => spec.settings.ignore_changes.length > 0))
    for (const problem of unknownIgnores(target)) workspace.config.warn(problem);
  for (const { spec, mapMaster } of targets) {
    const masters = mapMaster ? "made" : hasMasterAccess(spec) ? "access" : "none";
    problems.push(...(await checkDeploy(spec, { scripts: workspace.scripts, masters })));
    if (masters === "access" && needsKey(spec)) problems.push(...(await masterLoginProblems(workspace, spec)));
  }
  return problems;
}

export async function checkSettings(workspace: Workspace, targets: Target[]): Promise<void> {
  throwIfAny(await settingsProblems(workspace, targets));
}

/** A key that has no effect where it stands is a warning, since salt-cloud passes over it too. */
export function withoutWarnings({ config }: Workspace, problems: Problem[]): Problem[] {
  for (const problem of problems) if (problem.code === "ignored-key") config.warn(problem);
  return problems.filter(({ code }) => code !== "ignored-key");
}

export async function loginProblems({ connector }: Workspace, { name, cloud, spec }: Target): Promise<Problem[]> {
  const { settings } = spec;
  if (!cloud.existingHosts && !needsLogin(spec)) return [];
  // A cloud's driver checks its own key settings, and has a key for the machine one way or another.
  const host = cloud.existingHosts ? (settings.ssh_host ?? name) : undefined;
  const found = await connector.check({ settings, host, keyToCome: !cloud.existingHosts });
  return found.map(({ setting, ...problem }) => ({
    ...problem,
    at: spec.positionOf(...setting) ?? spec.positionOf("provider"),
  }));
}

/**
 * What a machine needs in order to be made: a login, its script, and settings that its cloud takes. Throws the faults
 * of the settings together, and gives for each machine what else stands in its way.
 */
export async function checkMakeable(workspace: Workspace, targets: Target[]): Promise<Map<Target, unknown>> {
  const { scripts, config, signal } = workspace;
  const problems: Problem[] = [];
  const obstacles = new Map<Target, unknown>();
  const check = async (target: Target): Promise<void> => {
    const { cloud, spec } = target;
    const pillar = workspace.pillarOf(minionIdOf(spec), signal);
    const outcomes = await Promise.allSettled([
      loginProblems(workspace, target),
      cloud.driver.check(spec, signal).then((found) => withoutWarnings(workspace, found)),
      problemsOf(() => userdataOf(workspace, spec)),
      problemsOf(
        () =>
          spec.settings.deploy && checkScript(spec, { scripts, opts: config.opts, pillar, signal }, workspace.report),
      ),
    ]);
    for (const outcome of outcomes) {
      if (outcome.status === "fulfilled") problems.push(...outcome.value);
      else if (outcome.reason instanceof ConfigError) problems.push(...outcome.reason.problems);
      else obstacles.set(target, outcome.reason);
    }
  };
  await Promise.all(targets.map(check));
  signal.throwIfAborted();
  throwIfAny(problems);
  return obstacles;
}

/** Throws unless each of its masters can do what the level of proof takes. */
export async function checkMasters(workspace: Workspace, target: Target, masters: Master[]): Promise<void> {
  const running = levelOf(target.spec, true) === "ping";
  const found = await Promise.all(masters.map((master) => master.check({ running }, workspace.signal)));
  const machine = { spec: target.spec, masters, signal: workspace.signal, report: workspace.report };
  await checkSaltVersion(machine);
  if (target.spec.settings.deploy) await warnIfNewer(machine, askedVersion(target.spec));
  if (!target.mapMaster && found.length > 0) await warnOfOtherMaster(workspace, target, found);
}

/** Throws if a master has a key that blocks the id of a machine that is to be made. */
export async function checkKeys(
  { signal }: Workspace,
  { spec }: Target,
  masters: Master[],
  { record, replaceKey }: { record: MachineRecord | undefined; replaceKey: boolean },
): Promise<void> {
  const id = minionIdOf(spec);
  for (const master of masters) {
    const state = await master.key(id, signal);
    refuseRejected(master, id, state);
    const { accepted } = state;
    if (accepted === undefined || replaceKey) continue;
    if (mayReplace(record, master, accepted) || mayReplace(record?.predecessor, master, accepted)) continue;
    throw await keyTaken(master, id, signal);
  }
}
