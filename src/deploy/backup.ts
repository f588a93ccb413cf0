import { posix } from "node:path";
import { sh } from "../ssh/quote.js";
import type { MachineRecord } from "../store/record.js";
import type { Deployment, Recorded, Undo } from "./context.js";
import { type Control, controlScript } from "./daemons.js";
import { isSyndic, needsKey, startsNoMinion } from "./intent.js";
import { type Daemon, keyFiles, layoutOf, minionFiles, rootsFiles } from "./layout.js";
import { grainsText } from "./salt-files.js";
import { chore } from "./shell.js";

type Previous = NonNullable<MachineRecord["previous"]>;

/** Settings in `minion.d` that would beat the ones we send. */
const IDENTITY = ["id", "append_domain", "master", "master_port", "master_finger", "file_client"];

/** The daemons that the script is to start. */
function daemonsOf({ spec }: Deployment): Daemon[] {
  const wanted = { minion: needsKey(spec), master: spec.settings.make_master, syndic: isSyndic(spec) };
  return startsNoMinion(spec) ? [] : (["minion", "master", "syndic"] as const).filter((daemon) => wanted[daemon]);
}

/** What the host had before us. A resumed deploy keeps the first answer, since the host now shows our own work. */
export function previousOf(deployment: Deployment): Previous {
  const { spec, record, before } = deployment;
  const backup = `${layoutOf(spec).configDir}.before-saltern-${record.value.jid}`;
  return (
    record.value.previous ?? {
      backup: before.has.has("files") ? backup : "",
      running: before.pids.minion !== undefined,
      configured: before.files.length > 0 || before.hasPrivateKey,
      master: before.has.has("master-key") || before.pids.master !== undefined,
      disabled: daemonsOf(deployment).filter((daemon) => before.disabled.includes(daemon)),
    }
  );
}

/** Shell text that backs the minion's files up, once, and then clears the way, so that any script can place ours. */
export function makeWay({ spec, before }: Deployment, { backup, master, disabled = [] }: Previous): string[] {
  const layout = layoutOf(spec);
  const inConfig = (name: string): string => posix.join(layout.configDir, name);
  const overriding = before.files.filter(({ settings, fault }) => fault || IDENTITY.some((key) => key in settings));
  const stale = [
    ...keyFiles(layout),
    ...["minion", "minion_id", ...(grainsText(spec) ? ["grains"] : [])].map(inConfig),
    ...overriding.map(({ path }) => path),
  ];
  const part = `${backup}.part`;
  const copy = sh`if [ ! -d ${backup} ]; then
  rm -rf ${part} && mkdir -m 700 ${part} || exit
  for file in ${minionFiles(layout)}; do [ ! -e "$file" ] || cp -pPR "$file" ${part} || exit; done
  mv ${part} ${backup} || exit
fi`;
  // A package's sample configuration for a master that never ran would keep ours out.
  const sample = spec.settings.make_master && !master && before.has.has("master-config");
  return [
    ...(backup ? [copy] : []),
    ...(before.has.has("files") && spec.settings.make_minion ? [sh`rm -f ${stale}`] : []),
    ...(sample ? [sh`mv -f ${inConfig("master")} ${inConfig("master.before-saltern")}`] : []),
    // A destroy or a rollback disables them, and a package enables its unit only when it is first installed.
    ...disabled.map((daemon) => `systemctl -q enable salt-${daemon} || exit`),
  ];
}

export const restoreHost: Undo<Recorded> = {
  name: "bootstrap",
  leaves({ spec, record: { value } }) {
    if (!value.previous) return [];
    const where = value.login?.host ?? spec.name;
    const files = `minion configuration and keys in ${layoutOf(spec).configDir} on ${where}`;
    return value.previous.backup ? [files, `its earlier ones in ${value.previous.backup}`] : [files];
  },
  async run(context) {
    const { spec, record } = context;
    const { backup = "", running, configured, master, disabled = [] } = record.value.previous ?? {};
    const layout = layoutOf(spec);
    const newMaster = spec.settings.make_master && !master;
    const daemons = [
      ...(newMaster && isSyndic(spec) ? ["syndic" as const] : []),
      ...(newMaster ? ["master" as const] : []),
    ];
    const masterFiles = ["master", "pki/master"].map((name) => posix.join(layout.configDir, name));
    const script = controlScript(
      layout,
      ...disabled.map((daemon): Control => ["disable", daemon]),
      // The backup is made before anything is changed, so without it there is nothing to put back.
      backup ? sh`rm -rf ${`${backup}.part`}; [ -d ${backup} ] || exit 0` : "",
      ["stop", "minion"],
      configured ? "" : ["disable", "minion"],
      ...daemons.flatMap((daemon): Control[] => [
        ["stop", daemon],
        ["disable", daemon],
      ]),
      sh`rm -rf ${[...minionFiles(layout), ...(newMaster ? masterFiles : [])]}`,
      configured ? "" : sh`rm -rf ${rootsFiles(layout)}`,
      backup &&
        sh`for file in ${minionFiles(layout)}; do
  saved=${backup}/\${file##*/}
  if [ -e "$saved" ] || [ -h "$saved" ]; then mkdir -p "\${file%/*}"; cp -pPR "$saved" "$file"; fi
done`,
      running ? ["start", "minion"] : "",
      backup && sh`rm -rf ${backup}`,
    );
    await chore(context, "putting Salt's files back", script);
    await record.save({ previous: undefined });
    return [];
  },
};
