// How Salt gets onto a host: whether the script runs, with which arguments, and who starts the minion. Pure.
import type { MachineSpec } from "../config/config.js";
import { daemonsOf, isSyndic, needsKey, startsAtBoot, startsNoMinion, usesDefaultScript } from "./intent.js";
import { layoutOf } from "./layout.js";
import type { HostState } from "./platform/host-state.js";
import type { ScriptCall, ServiceAction } from "./platform/platform.js";
import { readScriptArgs } from "./script-args.js";
import { isNewer, satisfies, scriptChoosesVersion } from "./versions.js";

export interface InstallPlan {
  /** `latest`, a line or a release, if one is asked for. */
  version: string | undefined;
  /** The host has that Salt already, so the script is not run. */
  configureOnly: boolean;
  /** The script is told to start nothing, and we start the minion if its package has not. */
  weStart: boolean;
  /**
   * A minion runs, but has no master, as in an image. It is killed first: one that cannot look up its master's name
   * takes 90 s to stop.
   */
  killFirst: boolean;
}

/** Whether salt-bootstrap would do nothing but install a minion. */
function asksOnlyForSalt(spec: MachineSpec): boolean {
  const { script_args, script_env = {}, make_master } = spec.settings;
  const args = readScriptArgs(script_args);
  const plain = args.flags.size === 0 && (!args.namesInstallType || args.version !== undefined);
  return usesDefaultScript(spec) && plain && !make_master && !Object.keys(script_env).some((name) => /^BS_/.test(name));
}

/** Salt's commands can be there without the minion's own package, and then there is no service to start at boot. */
export function lacksService({ has, services }: HostState): boolean {
  return has.has("systemd") && !services.includes("minion");
}

export function planInstall(spec: MachineSpec, before: HostState, version: string | undefined): InstallPlan {
  const { make_master, make_minion } = spec.settings;
  const whole = before.has.has("salt-minion") && !lacksService(before) && !before.brokenPackages;
  const hasIt = whole && version !== undefined && version !== "latest" && satisfies(before.saltVersion, version);
  // A new master must be up before its own minion, and other service managers are better known to the script.
  const simple = before.has.has("systemd") && make_minion && !make_master;
  const unconnected = before.pids.minion !== undefined && before.ports.length === 0;
  return {
    version,
    configureOnly: hasIt && asksOnlyForSalt(spec),
    weStart: usesDefaultScript(spec) && simple && !startsNoMinion(spec),
    killFirst: usesDefaultScript(spec) && daemonsOf(spec).includes("minion") && unconnected,
  };
}

interface Uploaded {
  dir: string;
  content: Buffer;
  force: boolean;
  /** The folder of minion keys for a new master, if there are any. */
  seeds?: string;
}

/** As in salt-cloud, a script that has the name bootstrap-salt in its text is given that script's flags. */
export function takesBootstrapFlags(content: Buffer): boolean {
  return content.includes("bootstrap-salt");
}

export function scriptCall(spec: MachineSpec, before: HostState, plan: InstallPlan, uploaded: Uploaded): ScriptCall {
  const { dir, content, force, seeds } = uploaded;
  if (!takesBootstrapFlags(content)) return { content, flags: [], installType: [] };
  const { make_master, make_minion, keep_tmp, script_args } = spec.settings;
  const { version = "latest", weStart } = plan;
  const isDefault = usesDefaultScript(spec);
  const flags = [
    ["-c", dir],
    force && "-F",
    isSyndic(spec) && "-S",
    make_master && "-M",
    !make_minion && "-N",
    keep_tmp && "-K",
    seeds && ["-k", seeds],
    // It sleeps before it restarts the daemons and before it looks for them. Our own verification waits for them.
    isDefault && ["-s", "0"],
    // No restart, and no check that the service is enabled: we start it, enable it, and verify both.
    weStart && ["-X", "-d"],
  ];
  const named = isDefault && version !== "latest" && !readScriptArgs(script_args).namesInstallType;
  const installed = before.saltVersion;
  const changes = scriptChoosesVersion(spec) && installed !== undefined && !satisfies(installed, version);
  return {
    content,
    flags: flags.flatMap((flag) => flag || []),
    installType: named ? ["stable", version] : [],
    downgrade: changes && isNewer(installed, version),
  };
}

export const RESTART: ServiceAction[] = [
  ["grant", "minion"],
  ["stop", "minion"],
  ["start", "minion"],
];

/** Enables those of the machine's daemons that should start at boot, and do not. */
export function enabling(spec: MachineSpec, { disabled }: HostState): ServiceAction[] {
  const daemons = startsAtBoot(spec) ? daemonsOf(spec) : [];
  return daemons.filter((daemon) => disabled.includes(daemon)).map((daemon) => ["enable", daemon]);
}

/**
 * A destroy or a rollback disables the services, and salt-bootstrap fails if it finds them so. One that the removal of
 * its package has masked cannot be enabled yet, so `afterScript` sees to that again.
 */
export function beforeScript(spec: MachineSpec, plan: InstallPlan, before: HostState): ServiceAction[] {
  return plan.killFirst ? [["kill", "minion"], ...enabling(spec, before)] : enabling(spec, before);
}

/** Whether the minion has yet to read the files that the script placed, or could not. */
function needsRestart(spec: MachineSpec, plan: InstallPlan, before: HostState, after: HostState): boolean {
  const wasRunning = before.pids.minion !== undefined;
  if (!spec.settings.make_minion || !after.has.has("salt-minion")) return false;
  if (!wasRunning && (startsNoMinion(spec) || !(needsKey(spec) || plan.weStart))) return false;
  // Mending a package starts its daemon, as installing it does.
  const wasThere = before.brokenPackages !== undefined || (!plan.killFirst && (wasRunning || before.hasPrivateKey));
  const untouched = (after.pids.minion ?? before.pids.minion) === before.pids.minion;
  return layoutOf(spec).userOf("minion") !== undefined || (wasThere && (plan.weStart || untouched));
}

/** What the script has left for us to do. */
export function afterScript(
  spec: MachineSpec,
  plan: InstallPlan,
  before: HostState,
  after: HostState,
): ServiceAction[] {
  const actions = enabling(spec, after);
  if (daemonsOf(spec).includes("master") && after.has.has("salt-master") && layoutOf(spec).userOf("master"))
    actions.push(["grant", "master"], ["stop", "master"], ["start", "master"]);
  if (needsRestart(spec, plan, before, after)) actions.push(...RESTART);
  else if ((plan.weStart || plan.killFirst) && after.has.has("salt-minion") && !after.pids.minion)
    actions.push(["start", "minion"]);
  return actions;
}
