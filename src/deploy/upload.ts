import { readFile } from "node:fs/promises";
import { posix } from "node:path";
import type { Mapping } from "../common/data.js";
import { makeKeyPair } from "../common/salt-keys.js";
import { dumpSaltYaml } from "../config/yaml-writer.js";
import type { Upload } from "../ssh/host.js";
import { sh } from "../ssh/quote.js";
import { makeWay, previousOf } from "./backup.js";
import { commandLine, environmentWrapper } from "./command-line.js";
import type { Deployment, HostContext, Recorded, Step, Undo } from "./context.js";
import { mappedFiles, ownership } from "./file-map.js";
import { suppliedPair } from "./key-pairs.js";
import { layoutOf, newUploadDir } from "./layout.js";
import { grainsText, masterText, minionConfig, templateContext } from "./salt-files.js";
import { renderScript } from "./script.js";
import { endScript } from "./script-process.js";
import { chore } from "./shell.js";

type Files = Record<string, string | Buffer | undefined>;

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

async function saltFiles(deployment: Deployment): Promise<Files & { "deploy.sh": Buffer }> {
  const { spec, keys, script, opts, pillar } = deployment;
  const { make_minion, make_master, master_sign_pub_file } = spec.settings;
  const minion = await pinnedConfig(deployment);
  const context = async (): Promise<Mapping> => {
    const withKeys = { ...spec, written: { ...spec.written, pub_key: keys?.publicKey, priv_key: keys?.privateKey } };
    return templateContext(withKeys, opts, await pillar(), minion);
  };
  return {
    minion: make_minion ? dumpSaltYaml(minion) : undefined,
    grains: grainsText(spec),
    "minion.pem": keys?.privateKey,
    "minion.pub": keys?.publicKey,
    "master_sign.pub": master_sign_pub_file && (await readFile(master_sign_pub_file)),
    ...(make_master && (await masterFiles(deployment))),
    "deploy.sh": await renderScript(script, context),
  };
}

function modeOf(name: string): number {
  if (name.startsWith(SEEDS)) return 0o644;
  return name.endsWith(".pem") ? 0o600 : name.endsWith(".sh") ? 0o700 : 0o644;
}

export const upload: Step<Deployment> = {
  name: "upload",
  async run(deployment) {
    const { spec, record, keys, before, output, signal } = deployment;
    const { script_env, script_timeout, force_minion_config, file_map } = spec.settings;
    const dir = newUploadDir(spec);
    const parent = posix.dirname(dir);
    const inDir = (name: string): string => posix.join(dir, name);
    const [files, mapped, host] = await Promise.all([
      saltFiles(deployment),
      mappedFiles(spec),
      deployment.host(signal),
    ]);
    const seeds = Object.keys(files).some((name) => name.startsWith(SEEDS)) ? inDir(SEEDS) : undefined;
    const force = force_minion_config || before.has.has("files");
    deployment.command = commandLine(spec, { dir, script: files["deploy.sh"], force, seeds });
    if (script_env) {
      files["environ-deploy-wrapper.sh"] = environmentWrapper(script_env, deployment.command);
      deployment.command = sh`sh ${inDir("environ-deploy-wrapper.sh")}`;
    }
    const uploads = Object.entries(files).flatMap(([name, content]): Upload[] =>
      content === undefined ? [] : [{ path: inDir(name), mode: modeOf(name), content }],
    );
    const previous = previousOf(deployment);
    const owner = ownership(mapped, host.username);
    const ownKey = keys && !keys.privateKey ? posix.join(layoutOf(spec).pkiDir, "minion.pem") : undefined;
    await record.save({ step: "upload", uploads: dir, previous });
    await host.upload([...uploads, ...mapped], {
      subject: "the deploy files",
      root: true,
      timeoutMs: script_timeout * 1000,
      signal,
      before: [sh`[ -d ${parent} ] || mkdir -p ${parent} && mkdir -m 700 ${dir} || exit`, ...owner.before].join("\n"),
      after: [
        ...owner.after,
        ...(ownKey ? [sh`(umask 077 && cat ${ownKey} >${inDir("minion.pem")}) || exit`] : []),
        ...makeWay(deployment, previous),
        ":",
      ].join("\n"),
    });
    if (file_map)
      output["File Upload Success"] = Object.entries(file_map).map(([local, remote]) => ({ [local]: remote }));
    if (previous.backup) output.backup = previous.backup;
  },
};

/** Also ends a script that still runs there, as after a lost connection. */
export const removeUploads: Undo<Recorded> = {
  name: "upload",
  leaves: ({ spec, record: { value } }) =>
    value.uploads ? [`uploads, with the minion's key, in ${value.uploads} on ${value.login?.host ?? spec.name}`] : [],
  async run(context) {
    const { uploads = "" } = context.record.value;
    const { keep_tmp } = context.spec.settings;
    const kept = keep_tmp ? removeUploads.leaves(context) : [];
    await chore(context, "removing the uploads", `${endScript(uploads)}\n${keep_tmp ? ":" : sh`rm -rf ${uploads}`}`);
    await context.record.save({ uploads: undefined });
    return kept;
  },
};
