// What a host had of Salt before a deploy: copying it, clearing it away, and putting it back.
import { posix } from "node:path";
import type { MachineSpec } from "../config/config.js";
import type { MachineRecord } from "../store/record.js";
import type { HostContext } from "./context.js";
import { isSyndic } from "./intent.js";
import { backupDirOf, type Daemon, keyFiles, layoutOf, minionFiles } from "./layout.js";
import { platformOf } from "./platform/index.js";
import type { Backup, ServiceAction, Staging } from "./platform/platform.js";
import type { HostState } from "./probe.js";
import { grainsText } from "./salt-files.js";

type Previous = NonNullable<MachineRecord["previous"]>;

/** Settings in `minion.d` that would beat the ones we send. */
const IDENTITY = ["id", "append_domain", "master", "master_port", "master_finger", "master_type", "file_client"];

export function entriesOf(paths: string[]): Backup["entries"] {
  return paths.map((path) => ({ path, name: posix.basename(path) }));
}

/** A master that never ran may have a package's sample configuration, and keys that were put there by hand. */
function backupOf(spec: MachineSpec, { backup, master }: Pick<Previous, "backup" | "master">): Backup {
  const layout = layoutOf(spec);
  const unusedMaster = [
    { path: posix.join(layout.configDir, "master"), name: "master" },
    { path: posix.join(layout.configDir, "pki/master"), name: "master-keys" },
  ];
  return {
    dir: backup,
    entries: [...entriesOf(minionFiles(layout)), ...(spec.settings.make_master && !master ? unusedMaster : [])],
  };
}

/** What the host had before us. A resumed deploy keeps the first answer, since the host now shows our own work. */
export function previousOf({ spec, record }: HostContext, before: HostState): Previous {
  const master = before.has.has("master-key") || before.pids.master !== undefined;
  const inTheWay = before.has.has("files") || (spec.settings.make_master && !master && before.has.has("master-config"));
  return (
    record.value.previous ?? {
      backup: inTheWay ? backupDirOf(spec, record.value.jid) : "",
      running: before.pids.minion !== undefined,
      configured: before.files.length > 0 || before.hasPrivateKey,
      master,
      installed: before.has.has("salt-minion"),
      disabled: before.disabled,
    }
  );
}

/** Backs Salt's files up, once, and then clears the way, so that any script can place ours. */
export function makeWay(
  { spec, record }: HostContext,
  before: HostState,
  previous: Previous,
): Pick<Staging, "backup" | "remove"> {
  const { make_minion, make_master } = spec.settings;
  const layout = layoutOf(spec);
  const inConfig = (name: string): string => posix.join(layout.configDir, name);
  const overriding = before.files.filter(({ settings, fault }) => fault || IDENTITY.some((key) => key in settings));
  const identity = [...keyFiles(layout), inConfig("minion_id")];
  const stale = [
    ...identity,
    ...["minion", ...(grainsText(spec) ? ["grains"] : [])].map(inConfig),
    ...overriding.map(({ path }) => path),
  ];
  // On a machine that we have just made, a key and an id came with its image, and every copy of that has them too.
  const fromImage = record.value.machineId !== undefined && !record.value.adopted && !record.value.verified;
  const { dir, entries } = backupOf(spec, previous);
  return {
    backup: dir ? { dir, entries: entries.filter(({ path }) => !(fromImage && identity.includes(path))) } : undefined,
    remove: [
      ...(before.has.has("files") && make_minion ? stale : []),
      ...(before.has.has("master-config") && make_master && !previous.master ? [inConfig("master")] : []),
    ],
  };
}

export function filesLeft({ spec, record: { value } }: HostContext): string[] {
  if (!value.previous) return [];
  const where = value.login?.host ?? spec.name;
  const files = `minion configuration and keys in ${layoutOf(spec).configDir} on ${where}`;
  return value.previous.backup ? [files, `its earlier ones in ${value.previous.backup}`] : [files];
}

export async function restoreHost(context: HostContext): Promise<string[]> {
  const { spec, record } = context;
  const { backup = "", running, configured, master, installed, disabled = [] } = record.value.previous ?? {};
  const masterDaemons: Daemon[] = isSyndic(spec) ? ["syndic", "master"] : ["master"];
  const newDaemons = spec.settings.make_master && !master ? masterDaemons : [];
  const each = (verb: ServiceAction[0], daemons: Daemon[]): ServiceAction[] => daemons.map((daemon) => [verb, daemon]);
  await platformOf(context).restore({
    backup: backupOf(spec, { backup, master }),
    always: each("disable", disabled),
    before: [
      ...each("stop", ["minion", ...newDaemons]),
      // A service that was there before us is disabled only if it was so then.
      ...each("disable", configured || installed ? newDaemons : ["minion", ...newDaemons]),
    ],
    after: each("start", running ? ["minion"] : []),
  });
  await record.save({ previous: undefined });
  return [];
}
