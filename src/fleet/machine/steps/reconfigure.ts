import { isMapping, type Mapping } from "../../../common/data.js";
import { SalternError } from "../../../common/errors.js";
import { sameKey } from "../../../common/salt-keys.js";
import type { MachineSpec } from "../../../config/config.js";
import { parseSaltYaml } from "../../../config/salt-yaml.js";
import { dumpSaltYaml } from "../../../config/yaml-writer.js";
import { isMasterless } from "../../../deploy/intent.js";
import { dropBackup, replaceMinionFiles } from "../../../deploy/minion-files.js";
import { type HostState, probe } from "../../../deploy/probe.js";
import { digestOf, isIgnored, minionFileTexts, saltSettings, withSecretsHashed } from "../../plan/changes.js";
import type { MachineRun } from "../run.js";
import type { Step } from "../step.js";
import { editMinion, restartAndVerify } from "./recover.js";
import { acceptedKey, demandRunning } from "./verify-again.js";

type File = "minion" | "grains";

function editedFiles({ changes }: MachineRun): File[] {
  const settings = changes.filter(({ by }) => by === "update").map(({ setting }) => setting.replace(/\..*/s, ""));
  const files: File[] = settings.includes("minion") || settings.includes("master_finger") ? ["minion"] : [];
  return settings.includes("grains") ? [...files, "grains"] : files;
}

/** `now`, with the old value of each setting that `isKept`. */
function keeping(now: unknown, old: unknown, name: string, isKept: (setting: string) => boolean): unknown {
  if (isKept(name)) return old;
  if (!isMapping(now) || !isMapping(old)) return now;
  const entries = [...new Set([...Object.keys(now), ...Object.keys(old)])].map((key) => [
    key,
    keeping(now[key], old[key], `${name}.${key}`, isKept),
  ]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/** A renamed machine's minion keeps the id that it has. */
function isKept(spec: MachineSpec, setting: string): boolean {
  return isIgnored(spec, setting) || setting === "minion.id" || setting === "minion.append_domain";
}

function newText(spec: MachineSpec, file: File, wanted: string, found: string): string {
  const [now, old] = [wanted, found].map((text) => parseSaltYaml(text, file) ?? {});
  const merged = keeping(now, old, file, (setting) => isKept(spec, setting)) as Mapping;
  if (JSON.stringify(merged) === JSON.stringify(now)) return wanted;
  return Object.keys(merged).length > 0 ? dumpSaltYaml(merged) : "";
}

/** An existing host that cannot take an edit in place is deployed again, which writes the same files. */
function isEditable({ target, spec, before, existing, minionId, proof }: MachineRun): boolean {
  if (!target.cloud.existingHosts || proof) return true;
  const isKeyed = isMasterless(spec)
    ? before?.has.has("salt-call")
    : existing?.heldKey && before?.has.has("salt-minion");
  return Boolean(isKeyed) && before?.id === minionId;
}

function refuseOverwrite(run: MachineRun, edited: File[]): never {
  const paths = edited.map((file) => `${run.spec.settings.minion_config_dir}/${file}`).join(" and ");
  const message = `${paths} on ${run.login.label} is no longer as saltern wrote it, and was left alone.`;
  const fix =
    "Make the change wherever that file is now managed and list it in ignore_changes, or set force_minion_config to replace the file.";
  throw new SalternError("file-edited", message, { fix });
}

async function stateOf(run: MachineRun, publicKey: string | undefined): Promise<HostState> {
  const state = await probe(run);
  if (state.id === run.minionId && (!publicKey || sameKey(publicKey, state.publicKey))) return state;
  const fix = "To repair it, saltify it.";
  throw new SalternError("other-minion", `${run.login.label} does not have the id and key of "${run.minionId}".`, {
    fix,
  });
}

/** Applies an edit of `minion` or `grains`: rewrites the files, restarts the minion, and verifies it. */
export const reconfigure: Step = {
  name: "reconfigure",
  needed: (run) => editedFiles(run).length > 0 && isEditable(run),
  async run(run) {
    const { spec, target, record, output } = run;
    await demandRunning(run);
    const state = await stateOf(run, await acceptedKey(run));
    const { token, applied = {}, written } = record.value;
    const wanted = await minionFileTexts(run);
    const found = { minion: state.files[0]?.text ?? "", grains: state.grains ?? "" };
    const files = editedFiles(run);
    const texts = Object.fromEntries(files.map((file) => [file, newText(spec, file, wanted[file], found[file])]));
    const edited = files.filter(
      (file) => found[file] !== texts[file] && digestOf(found[file], token) !== written?.[file],
    );
    if (edited.length > 0 && !spec.settings.force_minion_config) refuseOverwrite(run, edited);

    await editMinion(run, async (backup) => {
      const copy = await replaceMinionFiles(run, backup, {
        minion: texts.minion,
        grains: texts.grains === "" ? null : texts.grains,
      });
      await restartAndVerify(run, state.publicKey);
      if (edited.length > 0) output.backup = copy;
      else await dropBackup(run, backup);
    });
    output.salt_version = run.saltVersion ?? record.value.saltVersion;
    const { salt_version: _, ...today } = withSecretsHashed(saltSettings(target.spec), token);
    const now = Object.entries(today).map(([name, value]) => [
      name,
      keeping(value, applied[name], name, (setting) => isKept(spec, setting)),
    ]);
    await record.save({
      editing: undefined,
      applied: { ...applied, ...Object.fromEntries(now) },
      written: { ...written, ...Object.fromEntries(files.map((file) => [file, digestOf(texts[file] ?? "", token)])) },
    });
  },
};
