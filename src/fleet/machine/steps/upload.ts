import { readFile } from "node:fs/promises";
import { posix } from "node:path";
import type { Mapping } from "../../../common/data.js";
import { makeKeyPair } from "../../../common/salt-keys.js";
import { dumpSaltYaml } from "../../../config/yaml-writer.js";
import { makeWay, previousOf } from "../../../deploy/backup.js";
import { mappedFiles } from "../../../deploy/file-map.js";
import { beforeScript, planInstall, scriptCall } from "../../../deploy/install-plan.js";
import { suppliedPair } from "../../../deploy/key-pairs.js";
import { layoutOf, newUploadDir } from "../../../deploy/layout.js";
import { platformOf } from "../../../deploy/platform/index.js";
import type { Staging } from "../../../deploy/platform/platform.js";
import { grainsText, masterText, pinnedConfig } from "../../../deploy/salt-files.js";
import { scriptFor } from "../../../deploy/script.js";
import { removeUploads, uploadsLeft } from "../../../deploy/uploads.js";
import { wantedVersion } from "../../../deploy/versions.js";
import { noteFilesWritten } from "../../plan/changes.js";
import { hostBefore, type MachineRun, needsInstall } from "../run.js";
import type { Step } from "../step.js";

type Files = Staging["files"];

const SEEDS = "preseed-minion-keys";

async function masterFiles(run: MachineRun): Promise<Files> {
  const { spec, minionId, keys, servesItself, signal } = run;
  const { keysize, preseed_minion_keys } = spec.settings;
  // A master that is there keeps its key, or it would lose its minions.
  const pair = hostBefore(run).has.has("master-key")
    ? undefined
    : (suppliedPair(spec, "master") ?? (await makeKeyPair(keysize, signal)));
  const seeds = { ...preseed_minion_keys, ...(servesItself && keys && { [minionId]: keys.publicKey }) };
  return {
    master: masterText(spec),
    "master.pem": pair?.privateKey,
    "master.pub": pair?.publicKey,
    ...Object.fromEntries(Object.entries(seeds).map(([id, key]) => [`${SEEDS}/${id}`, key])),
  };
}

async function saltFiles(run: MachineRun, minion: Mapping): Promise<Files> {
  const { spec, keys } = run;
  const { make_minion, make_master, master_sign_pub_file } = spec.settings;
  return {
    minion: make_minion ? dumpSaltYaml(minion) : undefined,
    grains: grainsText(spec),
    "minion.pem": keys?.privateKey,
    "minion.pub": keys?.publicKey,
    "master_sign.pub": master_sign_pub_file && (await readFile(master_sign_pub_file)),
    ...(make_master && (await masterFiles(run))),
  };
}

/** Sends the script and Salt's files to a private folder, and backs up what the host had. */
export const upload: Step = {
  name: "upload",
  needed: needsInstall,
  async run(run) {
    const { workspace, spec, record, keys, output, signal } = run;
    const [before, script] = [hostBefore(run), await workspace.scripts.get(spec, signal)];
    await noteFilesWritten(run);
    const { force_minion_config, file_map } = spec.settings;
    const [minion, version] = await Promise.all([pinnedConfig(run), wantedVersion(run)]);
    const plan = planInstall(spec, before, version);
    const variables = {
      pub_key: keys?.publicKey,
      priv_key: keys?.privateKey,
      ...(version && { salt_version: version }),
    };
    const [files, mapped, content] = await Promise.all([
      saltFiles(run, minion),
      mappedFiles(spec),
      plan.configureOnly ? Buffer.alloc(0) : scriptFor(run, script, minion, variables),
    ]);
    const dir = newUploadDir(spec);
    const seeds = Object.keys(files).some((name) => name.startsWith(SEEDS)) ? posix.join(dir, SEEDS) : undefined;
    // Mending a package puts its own files where ours are to go.
    const force = force_minion_config || before.has.has("files") || Boolean(before.brokenPackages?.ours);
    const previous = previousOf(run, before);
    await record.save({ step: "upload", uploads: dir, previous });
    const command = await platformOf(run).stage({
      dir,
      script: scriptCall(spec, before, plan, { dir, content, force, seeds }),
      files,
      mapped,
      copies: keys && !keys.privateKey ? [posix.join(layoutOf(spec).pkiDir, "minion.pem")] : [],
      ...makeWay(run, before, previous),
      services: beforeScript(spec, plan, before),
    });
    run.staged = { ...plan, dir, command };
    if (file_map)
      output["File Upload Success"] = Object.entries(file_map).map(([local, remote]) => ({ [local]: remote }));
    if (previous.backup) output.backup = previous.backup;
  },
  inMachine: true,
  undoneEvenIfKept: true,
  leaves: uploadsLeft,
  undo: removeUploads,
};
