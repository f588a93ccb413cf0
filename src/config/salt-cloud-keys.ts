import type { Problem } from "../common/problem.js";
import type { Warn } from "./problems.js";
import { runSettings } from "./settings.js";
import { type Entry, isEmpty, merge, type Node, type Table, table, textAt, without } from "./tree.js";

// The names that salt-cloud's files hold beyond those of our schemas, and what becomes of each.

const DRIVER_SPELLINGS = new Map([
  ["digital_ocean", "digitalocean"],
  ["do", "digitalocean"],
]);

export function driverName(written: string): string {
  return DRIVER_SPELLINGS.get(written) ?? written;
}

/** Other spellings, and the setting that each stands for. Those that start with `map_` are outdated. */
export const SPELLINGS = new Map([
  ["ssh_password", "password"],
  ["ssh_keyfile", "key_filename"],
  ...["grains", "minion", "master", "volumes", "requires"].map((name) => [`map_${name}`, name] as const),
]);

/** One layer under the usual spellings, so that either spelling replaces the other from a lower layer. */
export function respell(layer: Table, warn: Warn): Table {
  let respelled = layer;
  for (const [spelling, name] of SPELLINGS) {
    const entry = layer.entries.get(spelling);
    if (!entry) continue;
    const { at } = entry.key;
    if (spelling.startsWith("map_")) {
      warn({ code: "outdated-key", at, message: `${spelling} is an outdated name.`, fix: `Write ${name}.` });
    } else if (layer.entries.has(name) && textAt(layer, name) !== textAt(layer, spelling)) {
      warn({ code: "ignored-key", at, message: `${spelling} is ignored, since ${name} is set too.`, fix: "Keep one." });
    }
    const renamed = table([{ key: { ...entry.key, text: name, value: name }, value: entry.value }], layer);
    respelled = merge(renamed, without(respelled, spelling));
  }
  const master = layer.entries.get("master");
  if (!master || master.value.kind === "table" || isEmpty(master.value)) return respelled;
  const message = "master has no effect here: it configures a new master, and does not name the minion's.";
  warn({ code: "misplaced-key", at: master.key.at, message, fix: "Put it under `minion`." });
  return without(respelled, "master");
}

/** Texts that salt-cloud lets `False` turn off. */
export const OFF_WHEN_FALSE = ["sync_after_install", "start_action", "userdata_template"];

/** The main file's keys that give a flag its default. */
export const FLAG_OPTIONS = [
  "output",
  "output_indent",
  "color",
  "log_level",
  "log_file",
  "log_level_logfile",
  "assume_yes",
  "show_deploy_args",
];

/** Salt's other options, which the main file may hold and no machine takes. */
const PROGRAM_OPTIONS = new Set(
  `user root_dir pki_dir sock_dir cachedir hash_type timeout transport ipc_mode verify_env extension_modules module_dirs
   master_config providers_config profiles_config renderer jinja_env jinja_trim_blocks jinja_lstrip_blocks jinja_sls_env
   renderer_blacklist renderer_whitelist gpg_keydir fileserver_backend
   allow_undefined roster_file roster_defaults ext_pillar state_output state_verbose
   update_cachedir diff_cache_events cache_event_strip_fields cache`.split(/\s+/),
);

/** True for what belongs to the run as a whole: its settings, Salt's own options, and sdb and etcd profiles. */
export function isRunOption(name: string, value: Node): boolean {
  if (Object.hasOwn(runSettings.shape, name) || FLAG_OPTIONS.includes(name)) return true;
  if (PROGRAM_OPTIONS.has(name) || /^(?:log_|gitfs_|etcd\.)/.test(name)) return true;
  // As a list it is the master's option, and not ec2's flag.
  if (name === "reactor" && value.kind === "list") return true;
  if (value.kind !== "table" || name === "minion" || name === "master" || name === "grains") return false;
  return [...value.entries.keys()].some((key) => key === "driver" || key.startsWith("etcd."));
}

/** In the master's file these describe the master itself. Its roots would hand every host all of its pillar. */
export const NOT_FROM_MASTER = new Set(["file_roots", "pillar_roots", "master", "grains", "requires", "ttl", "sudo"]);

/** salt-cloud reads these, and they change nothing on our drivers. */
const WITHOUT_EFFECT = ["ssh_auth", "bootstrap_delay", "delete_sshkeys", "use_sftp", "file_transport"];

/** salt-cloud reads these only for a machine that has `win_installer`. */
const WINDOWS = /^(?:win_\w+|winrm_\w+|use_winrm|smb_port)$/;

export function hasNoEffect(name: string): boolean {
  return WITHOUT_EFFECT.includes(name) || WINDOWS.test(name);
}

/** A setting that salt-cloud acts on and we do not: going on without it would make a different machine. */
export function unsupportedSetting({ key, value }: Entry): Problem | undefined {
  if (key.text !== "win_installer" || (value.kind === "scalar" && !value.value)) return undefined;
  const message = `${key.text} is not supported: saltern does not deploy to Windows.`;
  return { code: "unsupported-setting", at: key.at, message, fix: "Remove it, or use salt-cloud for this machine." };
}

const ELSEWHERE = new Map([
  ["append_domain", "Put it under `minion`."],
  ["driver", "Only a provider has a driver. Name one with `provider`."],
  ["extends", "Only a provider or a profile can extend another."],
  ["provider", "Only a profile or an entry of a map can name a provider."],
  ["name", "Only an entry of a map can set the machine's name."],
  ...Object.keys(runSettings.shape).map((name) => [name, "Move it to the main file, `cloud`."] as const),
]);

/** The warning for a key that means something, but not where it stands. */
export function misplacedSetting({ key }: Entry): Problem | undefined {
  const fix = ELSEWHERE.get(key.text);
  return fix ? { code: "misplaced-key", at: key.at, message: `${key.text} has no effect here.`, fix } : undefined;
}
