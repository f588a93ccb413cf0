import { describeError } from "../../common/errors.js";
import type { Machine } from "../../drivers/driver.js";
import type { Result, Saltern } from "../api.js";
import { oursIn } from "../find/find.js";
import { allIn, damagedIn, notAsked, type Survey, surveyAll, unaskedIn } from "../find/survey.js";
import { type Found, isAdopted, liveMachine, targetOf } from "../machine/target.js";
import type { Workspace } from "../workspace.js";
import { destroyAll } from "./destroy.js";

/** Both the record and the label must say so, since a runner may have extended the `ttl` in only one of them. */
function isExpired(found: Found): boolean {
  const { record, cloud } = found;
  const machine = liveMachine(found);
  const times = [
    ...(record ? [record.expires] : []),
    ...(machine && (!record || cloud.driver.relabel) ? [machine.labels.expires] : []),
  ];
  return (
    !isAdopted(found) &&
    times.length > 0 &&
    times.every((expires) => expires !== undefined && expires <= Date.now() / 1000)
  );
}

function whenExpired({ record, machine }: Found): string {
  const seconds = Math.max(record?.expires ?? 0, machine?.labels.expires ?? 0);
  return `the ttl that was last applied ran out at ${new Date(seconds * 1000).toISOString()}`;
}

/** The machines with no record in locations that the configuration does not name, such as one that only a map does. */
async function inOtherLocations({ report, signal }: Workspace, survey: Survey): Promise<Found[]> {
  const tokens = new Set(survey.records.flatMap(({ token, predecessor }) => [token, predecessor?.token ?? token]));
  const listed = allIn(survey).filter(({ machine }) => machine);
  const seen = new Set(listed.map(({ machine }) => machine?.id));
  const found = listed.filter(
    ({ record, refusal, machine }) => !record && refusal && !tokens.has(machine?.labels.token ?? ""),
  );
  for (const cloud of survey.machines.keys()) {
    // An account is often barred from most locations, which is no reason to fail in the others.
    const warn =
      (where: string) =>
      (error: unknown): [] => {
        signal.throwIfAborted();
        const message = `Expired machines in ${where} may have been missed. ${notAsked(cloud.label, error).message}`;
        report({
          type: "warning",
          problem: { code: "location-not-asked", message, fix: "To look only where a map says, add -m MAP." },
        });
        return [];
      };
    const locations = (await cloud.driver.locations?.(signal).catch(warn("other locations"))) ?? [];
    const eachAlone = (): Promise<Machine[][]> =>
      Promise.all(locations.map((one) => cloud.driver.list([one], signal).catch(warn(one))));
    const lists = locations.length > 0 ? await cloud.driver.list(locations, signal).catch(eachAlone) : [];
    for (const machine of lists.flat()) {
      if (!seen.has(machine.id) && !tokens.has(machine.labels.token ?? ""))
        found.push({ name: machine.name, cloud, machine });
      seen.add(machine.id);
    }
  }
  return found.map((one) => ({ ...one, refusal: undefined }));
}

export async function reap(
  workspace: Workspace,
  options: NonNullable<Parameters<Saltern["reap"]>[0]>,
): Promise<Result> {
  const { map, provider } = options;
  const specs = map === undefined ? [] : await workspace.config.fromMap(map);
  const survey = await surveyAll(
    workspace,
    provider,
    await Promise.all(specs.map((spec) => targetOf(workspace, spec))),
  );
  const all = [...oursIn(workspace, survey), ...(map === undefined ? await inOtherLocations(workspace, survey) : [])];
  const due = all.filter(isExpired);
  // With no machine listed, only the record could tell whether its time is up.
  const untold = damagedIn(survey, (name) => !all.some((found) => found.name === name && found.machine));
  const errors = [
    ...unaskedIn(survey),
    ...untold.values(),
    ...due.flatMap(({ refusal }) => (refusal ? describeError(refusal) : [])),
  ];
  const found = due.filter(({ refusal }) => !refusal);
  const chosen = { ...options, stillDue: isExpired, why: whenExpired };
  return destroyAll(workspace, { found, errors, survey }, chosen, "cloud.reap");
}
