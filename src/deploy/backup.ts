import { posix } from "node:path";
import { sh } from "../ssh/quote.js";
import type { MachineRecord } from "../store/record.js";
import type { Deployment, HostContext, Recorded, Undo } from "./context.js";
import { type Control, controlScript } from "./daemons.js";
import { isSyndic, needsKey, startsNoMinion } from "./intent.js";
import { DAEMONS, type Daemon, keyFiles, layoutOf, minionFiles, rootsFiles } from "./layout.js";
import { grainsText } from "./salt-files.js";
import { chore } from "./shell.js";

type Previous = NonNullable<MachineRecord["previous"]>;

/** Settings in `minion.d` that would beat the ones we send. */
const IDENTITY = ["id", "append_domain", "master", "master_port", "master_finger", "file_client"];

/** The daemons that the script is to start. */
function daemonsOf({ spec }: Deployment): Daemon[] {
  const wanted = { minion: needsKey(spec), master: spec.settings.make_master, syndic: isSyndic(spec) };
  return startsNoMinion(spec) ? [] : DAEMONS.filter((daemon) => wanted[daemon]);
}

/** The configuration of a master that never ran, such as a package's sample. It would keep ours out. */
function unusedMasterFile({ spec }: HostContext, hadMaster: boolean | undefined): string[] {
  return spec.settings.make_master && !hadMaster ? [posix.join(layoutOf(spec).configDir, "master")] : [];
}

/** Such a master's key directory may hold keys that were put there by hand. In a backup, `master` is the file. */
function unusedMasterKeys(
  { spec }: HostContext,
  hadMaster: boolean | undefined,
): { path: string; saved: string } | undefined {
  const path = posix.join(layoutOf(spec).configDir, "pki/master");
  return spec.settings.make_master && !hadMaster ? { path, saved: "master-keys" } : undefined;
}

/** What the host had before us. A resumed deploy keeps the first answer, since the host now shows our own work. */
export function previousOf({ spec, record, before }: Deployment): Previous {
  const master = before.has.has("master-key") || before.pids.master !== undefined;
  const inTheWay = before.has.has("files") || (spec.settings.make_master && !master && before.has.has("master-config"));
  return (
    record.value.previous ?? {
      backup: inTheWay ? `${layoutOf(spec).configDir}.before-saltern-${record.value.jid}` : "",
      running: before.pids.minion !== undefined,
      configured: before.files.length > 0 || before.hasPrivateKey,
      master,
      installed: before.has.has("salt-minion"),
      disabled: DAEMONS.filter((daemon) => before.disabled.includes(daemon)),
    }
  );
}

/** Shell text that backs Salt's files up, once, and then clears the way, so that any script can place ours. */
export function makeWay(deployment: Deployment, { backup, master }: Previous): string[] {
  const { spec, before } = deployment;
  const layout = layoutOf(spec);
  const masterFile = unusedMasterFile(deployment, master);
  const inConfig = (name: string): string => posix.join(layout.configDir, name);
  const overriding = before.files.filter(({ settings, fault }) => fault || IDENTITY.some((key) => key in settings));
  const stale = [
    ...keyFiles(layout),
    ...["minion", "minion_id", ...(grainsText(spec) ? ["grains"] : [])].map(inConfig),
    ...overriding.map(({ path }) => path),
  ];
  const part = `${backup}.part`;
  const keys = unusedMasterKeys(deployment, master);
  const copyKeys = keys ? sh`[ ! -e ${keys.path} ] || cp -pPR ${keys.path} ${`${part}/${keys.saved}`} || exit` : "";
  const copy = [
    sh`if [ ! -d ${backup} ]; then
  rm -rf ${part} && mkdir -m 700 ${part} || exit
  for file in ${[...minionFiles(layout), ...masterFile]}; do [ ! -e "$file" ] || cp -pPR "$file" ${part} || exit; done`,
    copyKeys,
    sh`mv ${part} ${backup} || exit; fi`,
  ].join("\n");
  const disabled = daemonsOf(deployment).filter((daemon) => before.disabled.includes(daemon));
  return [
    ...(backup ? [copy] : []),
    ...(before.has.has("files") && spec.settings.make_minion ? [sh`rm -f ${stale}`] : []),
    ...(before.has.has("master-config") ? masterFile.map((file) => sh`rm -f ${file}`) : []),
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
    const { backup = "", running, configured, master, installed, disabled = [] } = record.value.previous ?? {};
    const layout = layoutOf(spec);
    const newMaster = spec.settings.make_master && !master;
    const daemons = [
      ...(newMaster && isSyndic(spec) ? ["syndic" as const] : []),
      ...(newMaster ? ["master" as const] : []),
    ];
    const files = [...minionFiles(layout), ...unusedMasterFile(context, master)];
    const keys = unusedMasterKeys(context, master);
    const [trees, link] = rootsFiles(layout);
    const script = controlScript(
      layout,
      ...disabled.map((daemon): Control => ["disable", daemon]),
      // The backup is made before anything is changed, so without it there is nothing to put back.
      backup ? sh`rm -rf ${`${backup}.part`}; [ -d ${backup} ] || exit 0` : "",
      ["stop", "minion"],
      // A service that was there before us is disabled only if it was so then.
      configured || installed ? "" : ["disable", "minion"],
      ...daemons.flatMap((daemon): Control[] => [
        ["stop", daemon],
        ["disable", daemon],
      ]),
      sh`rm -rf ${files} ${keys ? [keys.path] : []}`,
      backup && keys ? sh`saved=${`${backup}/${keys.saved}`}; [ ! -e "$saved" ] || cp -pPR "$saved" ${keys.path}` : "",
      backup &&
        sh`for file in ${files}; do
  saved=${backup}/\${file##*/}
  if [ -e "$saved" ] || [ -h "$saved" ]; then mkdir -p "\${file%/*}"; cp -pPR "$saved" "$file"; fi
done`,
      sh`[ -h ${link} ] || rm -rf ${trees}`,
      running ? ["start", "minion"] : "",
      backup && sh`rm -rf ${backup}`,
    );
    await chore(context, "putting Salt's files back", script);
    await record.save({ previous: undefined });
    return [];
  },
};
