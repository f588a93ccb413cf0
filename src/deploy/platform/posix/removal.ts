// Taking a minion off a host. Its packages stay.
import { posix } from "node:path";
import { sha256 } from "../../../common/digest.js";
import { sh } from "../../../ssh/quote.js";
import { keyFiles, type Layout, layoutOf, rootsFiles } from "../../layout.js";
import type { ConfigCopy, HostAccess, MinionRemoval } from "../platform.js";
import { backUp } from "./files.js";
import { controlScript } from "./services.js";
import { DIGEST, FIND_SALT, mustRun } from "./shell.js";

/** A minion writes its schedule to a file. These lines of it hold only Salt's own jobs, whose names start with `__`. */
const SALTS_SCHEDULE = "^schedule:( [{][}])?$|^  __|^   ";

export function copyConfigScript({ configDir, pkiDir }: Layout, { backup, written }: ConfigCopy): string {
  const config = posix.join(configDir, "minion");
  const ours = sha256(written.replace(/^master_finger:.*\n/m, ""));
  return [
    DIGEST,
    sh`if [ -f ${config} ]; then
  [ "$(grep -v '^master_finger:' ${config} | digest)" != ${ours} ] || exit 0
else
  [ -e ${posix.join(configDir, "minion_id")} ] || [ -e ${posix.join(pkiDir, "minion.pem")} ] || exit 0
fi`,
    backUp(backup),
    sh`printf %s ${backup.dir}`,
  ].join("\n");
}

export async function copyConfig(access: HostAccess, copy: ConfigCopy): Promise<string | undefined> {
  const script = copyConfigScript(layoutOf(access.spec), copy);
  return (await mustRun(access, "copying the minion's configuration", script)) || undefined;
}

/** A file that the user may have added to goes only if it shows no sign of that. */
function removeFiles(layout: Layout, sentGrains: string | undefined): string[] {
  const inConfig = (name: string): string => posix.join(layout.configDir, name);
  const [schedule, grains] = [inConfig("minion.d/_schedule.conf"), inConfig("grains")];
  return [
    DIGEST,
    sh`rm -f ${["minion", "minion_id"].map(inConfig)} ${keyFiles(layout)}; rm -rf ${rootsFiles(layout)}`,
    sh`[ "$(grep -Ecvs ${SALTS_SCHEDULE} ${schedule})" != 0 ] || rm -f ${schedule}`,
    sentGrains ? sh`[ ! -f ${grains} ] || [ "$(digest <${grains})" != ${sha256(sentGrains)} ] || rm -f ${grains}` : "",
    sh`rmdir ${layout.pkiDir} ${inConfig("minion.d")} 2>/dev/null || :`,
  ];
}

function removalScript(layout: Layout, { config, grains }: MinionRemoval): string {
  if (!config) return controlScript(layout, ["stop", "minion"]);
  return controlScript(layout, ["disable", "minion"], ["stop", "minion"], ...removeFiles(layout, grains));
}

export async function removeMinion(access: HostAccess, removal: MinionRemoval): Promise<void> {
  await mustRun(access, "removing the minion", removalScript(layoutOf(access.spec), removal));
}

/** Without its key a minion cannot sign its answer, so the work starts after that, and outside the service. */
export function laterRemovalScript(layout: Layout, removal: MinionRemoval & { shutdown: boolean }): string {
  const later = ["sleep 2", FIND_SALT, removalScript(layout, removal), removal.shutdown ? "poweroff" : ""].join("\n");
  return sh`if [ -d /run/systemd/system ] && [ "$(id -u)" = 0 ]; then systemd-run sh -c ${later.replaceAll("$", "$$$$")}
else $(command -v setsid || echo nohup) sh -c ${later} >/dev/null 2>&1 </dev/null & fi`;
}
