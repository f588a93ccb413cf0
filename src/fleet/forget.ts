import { existsSync } from "node:fs";
import { ConfigError, codeOf, describeError, SalternError } from "../common/errors.js";
import { isGlob } from "../common/glob.js";
import type { MachineRecord } from "../store/record.js";
import type { PlanEntry, Result, Saltern } from "./api.js";
import { droppedMasters, removeRecordedKeys } from "./destroy/remove-key.js";
import { withoutMaster } from "./destroy/take-down.js";
import { oursIn } from "./find/find.js";
import { recall } from "./find/recall.js";
import { matchesProvider } from "./find/select.js";
import { openClouds, surveyAll } from "./find/survey.js";
import { otherProject } from "./identity.js";
import { inCloud } from "./machine/left-behind.js";
import { loginKeyFile } from "./machine/login.js";
import { type MachineRun, withRun } from "./machine/run.js";
import { asDeployed, type Target } from "./machine/target.js";
import { plainResult, stopAtPlan } from "./results.js";
import { type LockedTurn, runTasks, type Task } from "./run/run.js";
import type { Ending } from "./run/track.js";
import type { Workspace } from "./workspace.js";

type ForgetOptions = Parameters<Saltern["forget"]>[0];

/** Another project's record is ours only if our settings describe its place, which takes asking its provider. */
async function sharedRecord(
  workspace: Workspace,
  records: MachineRecord[],
  provider: string | undefined,
): Promise<MachineRecord | undefined> {
  const ours = oursIn(workspace, await surveyAll(workspace, provider));
  return records.find(({ token }) => ours.some(({ record }) => record?.token === token));
}

/** The one record that a name means, or what is in the way. For our own no cloud is asked: it may be out of reach for good. */
async function recordNamed(
  workspace: Workspace,
  all: MachineRecord[],
  name: string,
  provider: string | undefined,
): Promise<MachineRecord | string> {
  const named = all.filter(
    (one) =>
      one.name === name &&
      (provider === undefined || matchesProvider({ alias: one.provider, driver: one.driver }, provider)),
  );
  const own = named.filter((one) => one.project === workspace.project);
  const [record, ...more] = own.length > 0 ? own : named.filter((one) => one.project === undefined);
  if (!named[0]) return `There is no record of ${name}.${isGlob(name) ? " forget takes exact names." : ""}`;
  if (!record) return (await sharedRecord(workspace, named, provider)) ?? describeError(otherProject(named[0]));
  if (more.length === 0) return record;
  return `${name} has a record under ${[record, ...more].map((one) => `${one.provider}:${one.driver}`).join(" and ")}. Say which with --provider.`;
}

/** With its provider gone from the configuration, a bare saltify provider gives the main file's `master_access`. */
async function targetFor(workspace: Workspace, record: MachineRecord): Promise<Target> {
  const { config } = workspace;
  const isConfigured = config
    .providerNames()
    .some(({ alias, driver }) => alias === record.provider && driver === record.driver);
  const [configured] = isConfigured ? (await openClouds(workspace, `${record.provider}:${record.driver}`)).clouds : [];
  const cloud = configured ?? (await workspace.cloud((await config.withoutProfile(record.name, "saltify")).provider));
  return asDeployed(await recall(workspace, { name: record.name, cloud, record }));
}

async function letGo(run: MachineRun): Promise<Ending> {
  const { workspace, target, record, minionId, track, signal } = run;
  const { driver, masters = [], token, predecessor } = record.value;
  // A replaced key is not put back: all that the record knows of goes.
  record.note({
    status: "finished",
    fingerprints: [...record.value.fingerprints, ...(predecessor?.fingerprints ?? [])],
  });
  const { said, from } = await track.step("remove-key", () => removeRecordedKeys(run));
  const keyFile = loginKeyFile(workspace, token);
  const kept = [
    ...(driver === "saltify"
      ? []
      : [record.value, ...(predecessor ? [predecessor] : [])].flatMap((one) => inCloud(one))),
    ...droppedMasters(run, masters, from).map((label) => `accepted key ${minionId} on ${label}`),
    ...(driver !== "saltify" && record.value.expires !== undefined
      ? ["its ttl tag, by which saltern reap still destroys it"]
      : []),
    ...(existsSync(keyFile) ? [`its login key, ${keyFile}`] : []),
  ];
  for (const thing of kept) run.report({ type: "notice", machine: target.name, message: `Not touched: ${thing}` });
  if (driver === "saltify") await run.login.forgetHostKey(signal);
  await record.remove();
  const output = { Forgotten: `${target.name} was forgotten.`, minion_key: said, ...(kept.length > 0 && { kept }) };
  return { outcome: "done", summary: `forgotten; its key: ${said}`, output };
}

async function forgetOne(workspace: Workspace, planned: MachineRecord, turn: LockedTurn): Promise<Ending> {
  const record = await (await workspace.store()).get(planned, turn.signal);
  if (record?.token !== planned.token) {
    const fix = "Nothing was done. Run the command again.";
    throw new SalternError("machine-changed", `Another run has changed the record of ${planned.name}.`, { fix });
  }
  const target = await targetFor(workspace, record);
  return withRun(workspace, target, { turn }, letGo).catch((error) =>
    codeOf(error) === "master-gone"
      ? withRun(workspace, withoutMaster(target), { turn }, letGo)
      : Promise.reject(error),
  );
}

function entryOf({ name, provider, driver, profile, machineId, account, location, login }: MachineRecord): PlanEntry {
  const reason = "forget its record and remove its key; the machine is not touched";
  return {
    name,
    provider: `${provider}:${driver}`,
    profile,
    id: machineId,
    change: "act",
    reason,
    account,
    location,
    address: login?.host,
  };
}

export async function forget(workspace: Workspace, options: ForgetOptions): Promise<Result> {
  const names = [...new Set(options.names)];
  if (names.length === 0)
    throw new ConfigError({ code: "no-machines", message: "No machine was named.", fix: "Write: saltern forget NAME" });
  const { records: all, damaged } = await workspace.records();
  const found = await Promise.all(
    names.map(
      (name) =>
        damaged.find((one) => one.name === name)?.message ?? recordNamed(workspace, all, name, options.provider),
    ),
  );
  const records = found.filter((one) => typeof one !== "string");
  const errors = found.filter((one) => typeof one === "string");
  const plan = records.map(entryOf);
  const early = await stopAtPlan(plan, options, errors);
  if (early || records.length === 0) return early ?? plainResult({}, errors);
  const tasks = records.map((record): Task => {
    const { name } = record;
    return { name, path: [name], lock: name, run: (turn: LockedTurn) => forgetOne(workspace, record, turn) };
  });
  return runTasks(workspace, { fun: "cloud.forget", request: {}, tasks, plan, errors });
}
