import { isMapping, type Mapping } from "../../common/data.js";
import { parseSaltYaml } from "../../config/salt-yaml.js";
import { dumpSaltYaml } from "../../config/yaml-writer.js";
import { probe } from "../../deploy/probe.js";
import type { MachineRecord } from "../../store/record.js";
import type { MachineRun } from "../machine/run.js";
import { isMinionOf } from "../machine/steps/inspect.js";
import type { Found, Target } from "../machine/target.js";
import { changesOf, digestOf, minionFileTexts, saltSettings, withSecretsHashed } from "./changes.js";

// A record of format 1 has no settings last applied, and nor has a machine of ours that is known only by its labels.
// What the cloud and the host show stands in for them.

export type Baseline = Pick<MachineRecord, "applied" | "written" | "saltVersion">;

function parsed(text: string, name: string): Mapping {
  const data = parseSaltYaml(text, name);
  return isMapping(data) ? data : {};
}

/** Of a file's settings, those that we set. Any other may be someone else's, and is no drift. */
function only(wanted: unknown, found: Mapping): Mapping {
  return Object.fromEntries(Object.entries(found).filter(([key]) => isMapping(wanted) && key in wanted));
}

async function hostBaseline(run: MachineRun): Promise<Baseline> {
  const { token } = run.record.value;
  const state = await probe(run);
  if (!isMinionOf(run.record.value, state)) return {};
  const today = saltSettings(run.target.spec);
  const wanted = await minionFileTexts(run);
  const found = { minion: state.files[0]?.text ?? "", grains: state.grains ?? "" };
  const [minion, grains] = [parsed(found.minion, "minion"), parsed(found.grains, "grains")];
  // A file counts as ours, and may be written again, only if it is laid out as ours and holds no more than ours would.
  const digestIfOurs = (name: "minion" | "grains", data: Mapping): string | undefined => {
    const isOurs =
      found[name] === "" ||
      (found[name] === dumpSaltYaml(data) && Object.keys(data).every((key) => key in parsed(wanted[name], name)));
    return isOurs ? digestOf(found[name], token) : undefined;
  };
  // Salt is given the whole id, whichever part of it the setting holds.
  const id = isMapping(today.minion) && "id" in today.minion ? { id: today.minion.id } : {};
  const isByName = /^\d/.test(String(today.salt_version));
  const applied = {
    minion: { ...only(today.minion, minion), ...id },
    grains: only(today.grains, grains),
    master_finger: today.master_finger && minion.master_finger,
    salt_version: isByName ? state.saltVersion : today.salt_version,
  };
  const written = { minion: digestIfOurs("minion", minion), grains: digestIfOurs("grains", grains) };
  return { applied: withSecretsHashed(applied, token), written, saltVersion: state.saltVersion };
}

/** The settings that only a new machine would follow, as far as the record knows. */
export function driftedSettings(target: Target): string[] {
  return changesOf(target).flatMap(({ setting, by }) => (by === "replace" ? setting : []));
}

export function lacksBaseline({ record, machine }: Pick<Found, "record" | "machine">): boolean {
  if (!record) return machine?.labels.token !== undefined && !machine.labels.adopted;
  if (record.adopted || record.status === "unfinished") return false;
  return record.applied === undefined || (record.minionId !== undefined && !("salt_version" in record.applied));
}

export async function observeBaseline(run: MachineRun): Promise<Baseline> {
  const { target, spec, record, login, signal } = run;
  const { machine, cloud } = target;
  const { applied, token, minionId } = record.value;
  const shown = machine && (await cloud.driver.observe?.(machine, target.spec, signal));
  if (!lacksBaseline(target)) {
    // It may have been brought to its settings by other means, as by `-a resize`.
    const met = driftedSettings(target).filter((name) => shown?.[name] && shown[name] === target.spec.settings[name]);
    const values = Object.fromEntries(met.map((name) => [name, shown?.[name]]));
    return met.length > 0 ? { applied: { ...applied, ...withSecretsHashed(values, token) } } : {};
  }
  const hasMinion =
    minionId !== undefined && spec.settings.deploy && spec.settings.make_minion && machine?.phase === "running";
  const onHost = hasMinion && (await login.isPossible()) ? await hostBaseline(run) : {};
  return { ...onHost, applied: { ...withSecretsHashed(shown ?? {}, token), ...applied, ...onHost.applied } };
}
