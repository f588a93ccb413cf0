import { posix } from "node:path";
import { SalternError } from "../common/errors.js";
import type { HostContext } from "./context.js";
import { settledState } from "./first-boot.js";
import { enabling, planInstall, RESTART, scriptCall, takesBootstrapFlags } from "./install-plan.js";
import { isSyndic, usesDefaultScript } from "./intent.js";
import { layoutOf, newUploadDir } from "./layout.js";
import { platformOf } from "./platform/index.js";
import type { ServiceAction } from "./platform/platform.js";
import { watchingStart } from "./restart.js";
import { mendOurPackages, runScript } from "./run-script.js";
import { pinnedConfig } from "./salt-files.js";
import { type DeployScript, scriptFor } from "./script.js";
import { readScriptArgs } from "./script-args.js";
import { outwaitEarlierRun } from "./uploads.js";
import type { Started } from "./verify-minion.js";
import { assertInstalled, scriptChoosesVersion } from "./versions.js";

/** Not every package restarts its daemon, and one that runs on has the old Salt in memory. */
function restarts({ spec }: HostContext): ServiceAction[] {
  const { make_master, make_minion } = spec.settings;
  const others = [...(make_master ? ["master" as const] : []), ...(isSyndic(spec) ? ["syndic" as const] : [])];
  const restart = (daemon: "master" | "syndic"): ServiceAction[] => [
    ["stop", daemon],
    ["start", daemon],
  ];
  return [...others.flatMap(restart), ...(make_minion ? RESTART : [])];
}

/**
 * Brings an installed Salt to `version`, which is `latest`, a line or a release, and restarts it. A script of the user's
 * own is handed the host's configuration and key, so that it puts back what is there. Give `started` to `verifyHost`.
 * After a failure, `removeUploads` clears up.
 */
export async function upgradeSalt(
  context: HostContext,
  script: DeployScript,
  version: string,
): Promise<{ from: string | undefined; to: string | undefined; started: Started }> {
  const { spec, record } = context;
  const platform = platformOf(context);
  const { configDir, pkiDir } = layoutOf(spec);
  const args = readScriptArgs(spec.settings.script_args);
  if (usesDefaultScript(spec) && args.namesInstallType && args.version !== version) {
    const message = `Salt is to be brought to ${version}, but script_args has the script install another.`;
    throw new SalternError("two-salt-versions", message, {
      fix: "Leave only flags in script_args, and set salt_version.",
    });
  }
  await outwaitEarlierRun(context);
  const before = await settledState(context);
  if (!before.saltVersion && !before.brokenPackages) {
    throw new SalternError("salt-not-installed", "The host has no Salt to upgrade.", { fix: "Deploy it again." });
  }
  await mendOurPackages(context, before);
  const dir = newUploadDir(spec);
  const content = await scriptFor(context, script, await pinnedConfig(context), { salt_version: version });
  // With -F, salt-bootstrap sets up a yum repository anew, which is where the version is.
  const call = scriptCall(spec, before, planInstall(spec, before, version), { dir, content, force: true });
  const named = takesBootstrapFlags(content) && !args.namesInstallType;
  const ownFiles = [
    posix.join(configDir, "minion"),
    posix.join(pkiDir, "minion.pem"),
    posix.join(pkiDir, "minion.pub"),
  ];
  await record.save({ uploads: dir });
  const command = await platform.stage({
    dir,
    script: { ...call, installType: named ? ["stable", version] : [], unpin: scriptChoosesVersion(spec) },
    files: {},
    copies: usesDefaultScript(spec) ? [] : ownFiles,
  });
  await record.confirm();
  await runScript(context, before, { path: script.path, dir, command });
  const after = await platform.probe({ version: true });
  await record.save({ uploads: undefined, saltVersion: after.saltVersion });
  const started = await watchingStart(context, async () => {
    await platform.service("restarting Salt", [...enabling(spec, after), ...restarts(context)]);
    assertInstalled(spec, after.saltVersion, version);
    return after.logSize;
  });
  return { from: before.saltVersion, to: after.saltVersion, started };
}
