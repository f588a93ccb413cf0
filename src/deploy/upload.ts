import { readFile } from "node:fs/promises";
import { posix } from "node:path";
import type { Mapping } from "../common/data.js";
import { makeKeyPair } from "../common/salt-keys.js";
import { dumpSaltYaml } from "../config/yaml-writer.js";
import { makeWay, previousOf } from "./backup.js";
import type { Deployment, HostContext, Recorded, Step, Undo } from "./context.js";
import { mappedFiles } from "./file-map.js";
import { beforeScript, planInstall, scriptCall } from "./install-plan.js";
import { suppliedPair } from "./key-pairs.js";
import { layoutOf, newUploadDir } from "./layout.js";
import { platformOf } from "./platform/index.js";
import type { Staging } from "./platform/platform.js";
import { grainsText, masterText, minionConfig, templateContext } from "./salt-files.js";
import { renderScript } from "./script.js";
import { wantedVersion } from "./versions.js";

type Files = Staging["files"];

const SEEDS = "preseed-minion-keys";

/** The minion's configuration, pinned to its master if there is just one and we can read its key. */
export async function pinnedConfig({ spec, masters, signal }: HostContext): Promise<Mapping> {
  const [only] = masters.length === 1 ? masters : [];
  const info = await only?.check({ running: false }, signal);
  return minionConfig(spec, await info?.fingerprint(String(spec.settings.minion.hash_type ?? "sha256"), signal));
}

async function masterFiles({ spec, minionId, keys, servesItself, before, signal }: Deployment): Promise<Files> {
  const { keysize, preseed_minion_keys } = spec.settings;
  // A master that is there keeps its key, or it would lose its minions.
  const pair = before.has.has("master-key")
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

async function saltFiles(deployment: Deployment, minion: Mapping): Promise<Files> {
  const { spec, keys } = deployment;
  const { make_minion, make_master, master_sign_pub_file } = spec.settings;
  return {
    minion: make_minion ? dumpSaltYaml(minion) : undefined,
    grains: grainsText(spec),
    "minion.pem": keys?.privateKey,
    "minion.pub": keys?.publicKey,
    "master_sign.pub": master_sign_pub_file && (await readFile(master_sign_pub_file)),
    ...(make_master && (await masterFiles(deployment))),
  };
}

/** The deploy script with its Jinja rendered. `extra` is added to the template's `vm`. */
export function renderedScript(
  { spec, script, opts, pillar }: Pick<Deployment, "spec" | "script" | "opts" | "pillar">,
  minion: Mapping,
  extra: Mapping,
): Promise<Buffer> {
  const withExtra = { ...spec, written: { ...spec.written, ...extra } };
  return renderScript(script, async () => templateContext(withExtra, opts, await pillar(), minion));
}

export const upload: Step<Deployment> = {
  name: "upload",
  async run(deployment) {
    const { spec, record, keys, before, output } = deployment;
    const { force_minion_config, file_map } = spec.settings;
    const [minion, version] = await Promise.all([pinnedConfig(deployment), wantedVersion(deployment)]);
    const plan = planInstall(spec, before, version);
    const variables = {
      pub_key: keys?.publicKey,
      priv_key: keys?.privateKey,
      ...(version && { salt_version: version }),
    };
    const [files, mapped, content] = await Promise.all([
      saltFiles(deployment, minion),
      mappedFiles(spec),
      plan.configureOnly ? Buffer.alloc(0) : renderedScript(deployment, minion, variables),
    ]);
    const dir = newUploadDir(spec);
    const seeds = Object.keys(files).some((name) => name.startsWith(SEEDS)) ? posix.join(dir, SEEDS) : undefined;
    // Mending a package puts its own files where ours are to go.
    const force = force_minion_config || before.has.has("files") || Boolean(before.brokenPackages?.ours);
    const previous = previousOf(deployment);
    await record.save({ step: "upload", uploads: dir, previous });
    const command = await platformOf(deployment).stage({
      dir,
      script: scriptCall(spec, before, plan, { dir, content, force, seeds }),
      files,
      mapped,
      copies: keys && !keys.privateKey ? [posix.join(layoutOf(spec).pkiDir, "minion.pem")] : [],
      ...makeWay(deployment, previous),
      services: beforeScript(spec, plan, before),
    });
    deployment.staged = { ...plan, dir, command };
    if (file_map)
      output["File Upload Success"] = Object.entries(file_map).map(([local, remote]) => ({ [local]: remote }));
    if (previous.backup) output.backup = previous.backup;
  },
};

/** Also ends a script that still runs there, as after a lost connection, and lists the packages that it has broken. */
export const removeUploads: Undo<Recorded> = {
  name: "upload",
  leaves: ({ spec, record: { value } }) =>
    value.uploads ? [`uploads, with the minion's key, in ${value.uploads} on ${value.login?.host ?? spec.name}`] : [],
  async run(context) {
    const { spec, record } = context;
    const { uploads = "", login } = record.value;
    const kept = spec.settings.keep_tmp ? removeUploads.leaves(context) : [];
    const broken = await platformOf(context).unstage(uploads);
    await record.save({ uploads: undefined });
    const damage = `half-installed packages on ${login?.host ?? spec.name}, which the next deploy mends: ${broken.join(", ")}`;
    return broken.length > 0 ? [...kept, damage] : kept;
  },
};
