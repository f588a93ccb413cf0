import { LOG_LEVELS } from "../output/levels.js";

export interface FlagSpec {
  about: string;
  short?: string;
  /** Other long spellings. */
  aliases?: readonly string[];
  /** The names of its values, for help. A flag with none is a switch. */
  takes?: readonly string[];
  /** Text unless it says otherwise. A `list` may be repeated. */
  kind?: "integer" | "count" | "list";
  choices?: readonly string[];
  mayBeEmpty?: true;
  /** salt-cloud does not have it, so it never wins a prefix that salt-cloud's flags use. */
  added?: true;
  /** Ignoring it could do harm, so it is an error beside a command that does not take it. */
  strict?: true;
  /** Its name in a Saltfile, where that is not the flag's with underscores. */
  saltfile?: string;
}

const modes = {
  profile: { short: "p", takes: ["PROFILE"], about: "Create the named machines from this profile" },
  map: { short: "m", takes: ["FILE"], about: "Apply a map, or select its machines for another command" },
  destroy: { short: "d", about: "Destroy the named machines, or those of the map" },
  action: { short: "a", takes: ["ACTION"], about: "Run a driver's action on machines; KEY=VALUE may follow" },
  function: { short: "f", takes: ["FUNCTION", "PROVIDER"], about: "Run a driver's function; KEY=VALUE may follow" },
  bootstrap: { short: "b", takes: ["HOST"], about: "Saltify a host with no profile; ID and KEY=VALUE may follow" },
  "update-bootstrap": { short: "u", about: "Download the latest bootstrap-salt.sh" },
  query: { short: "Q", about: "List machines" },
  "full-query": { short: "F", about: "List machines with every field" },
  "select-query": { short: "S", about: "List machines with the fields of query.selection" },
  "list-providers": { about: "List the configured providers" },
  "list-profiles": { takes: ["PROVIDER"], about: "List the profiles of a provider, or of all" },
  "list-locations": { takes: ["PROVIDER"], about: "List the locations of a provider, or of all" },
  "list-images": { takes: ["PROVIDER"], about: "List the images of a provider, or of all" },
  "list-sizes": { takes: ["PROVIDER"], about: "List the sizes of a provider, or of all" },
} as const;

const guarded = { added: true, strict: true } as const;

const selection = {
  provider: { ...guarded, takes: ["PROVIDER"], about: "Look only at this alias, driver or alias:driver" },
  roster: { ...guarded, takes: ["FILE"], about: "Take existing hosts from a salt-ssh roster" },
  exclude: { ...guarded, takes: ["LIST"], kind: "list", mayBeEmpty: true, about: "Leave out these names or globs" },
  fleet: { ...guarded, takes: ["NAME"], about: "Name the machines of a map; --hard prunes within that name" },
  location: { short: "L", takes: ["LOCATION"], about: "Use this region in place of the configured one" },
} as const;

const running = {
  explain: { ...guarded, about: "Show each machine's settings and where they came from, offline" },
  "dry-run": { ...guarded, about: "Make the checks and the plan, and change nothing" },
  "detailed-exitcode": { ...guarded, about: "A dry run that exits 2 if there is work to do" },
  "assume-yes": { short: "y", about: "Go ahead without asking" },
  parallel: { short: "P", about: "Work on machines side by side" },
  "pool-size": { added: true, takes: ["N"], kind: "count", about: "With -P, work on at most N machines at once" },
  batch: { ...guarded, takes: ["N"], kind: "count", about: "Work on N machines at a time" },
  hard: { short: "H", about: "Also destroy machines that the map made and no longer names" },
  "on-error": {
    ...guarded,
    takes: ["POLICY"],
    choices: ["rollback", "keep", "destroy"],
    about: "What becomes of a machine that fails, by default rollback",
  },
  "replace-key": { ...guarded, about: "Replace an accepted key, or another minion on the host" },
  "no-deploy": { saltfile: "deploy", about: "Create machines, and do not install Salt" },
  "script-args": { takes: ["ARGS"], mayBeEmpty: true, about: "Arguments for the deploy script" },
  "keep-tmp": { short: "k", about: "Leave the uploads on the host" },
  "show-deploy-args": { about: "Add the deploy settings to the result, with secrets masked" },
  "etcd-profile": { ...guarded, takes: ["NAME"], about: "With etcd, the profile to connect with" },
  ttl: { ...guarded, takes: ["SECONDS"], kind: "count", about: "With etcd set, how long the key lives" },
  recurse: { ...guarded, about: "With etcd get, rm or watch, take in the whole folder" },
  count: { ...guarded, takes: ["N"], kind: "count", about: "With etcd watch, stop after N changes" },
  format: {
    ...guarded,
    takes: ["FORMAT"],
    choices: ["roster", "ansible", "ssh-config"],
    about: "With inventory, the tool to write for",
  },
  failed: { ...guarded, about: "With jobs, only what did not succeed" },
  machine: { ...guarded, takes: ["TARGET"], about: "With jobs, only these names or globs" },
  "older-than": { ...guarded, takes: ["AGE"], about: "With gc, the age of what is removed, by default 30d" },
} as const;

const output = {
  out: {
    aliases: ["output"],
    saltfile: "output",
    takes: ["FORMAT"],
    about: "nested (default), highstate, json, yaml, raw, pprint, txt or quiet",
  },
  "out-indent": {
    aliases: ["output-indent"],
    saltfile: "output_indent",
    takes: ["N"],
    kind: "integer",
    about: "Indent by N spaces; a negative N gives one line",
  },
  "out-file": {
    aliases: ["output-file"],
    saltfile: "output_file",
    takes: ["FILE"],
    about: "Write the result here in place of stdout",
  },
  "out-file-append": { aliases: ["output-file-append"], saltfile: "output_file_append", about: "Append to that file" },
  "no-color": { aliases: ["no-colour"], saltfile: "color", about: "Use no colour" },
  "force-color": { aliases: ["force-colour"], about: "Use colour even when piped" },
  events: { added: true, takes: ["FILE"], about: "Write events as JSON Lines, as they happen" },
  junit: { added: true, takes: ["FILE"], about: "Write a JUnit report" },
  "log-level": { short: "l", takes: ["LEVEL"], choices: LOG_LEVELS, about: "What stderr shows, by default warning" },
  "log-file": { takes: ["FILE"], about: "Log here (default: /var/log/salt/cloud, if it can be written)" },
  "log-file-level": {
    saltfile: "log_level_logfile",
    takes: ["LEVEL"],
    choices: LOG_LEVELS,
    about: "What the log file gets, by default as -l",
  },
} as const;

const general = {
  "config-dir": { short: "c", takes: ["DIR"], about: "The configuration (default: $SALT_CONFIG_DIR, or /etc/salt)" },
  saltfile: { takes: ["FILE"], about: "Read default flags from this Saltfile" },
  "hard-crash": { about: "Show the stack trace of an error" },
  help: { short: "h", about: "Show this help" },
  version: { about: "Show the version" },
  "versions-report": { short: "V", about: "Show the versions of saltern, Node and the system" },
  "state-output": { aliases: ["state_output"], takes: ["STYLE"], about: "Accepted; it has no effect" },
  "state-verbose": { aliases: ["state_verbose"], takes: ["BOOL"], about: "Accepted; it has no effect" },
  "set-password": { strict: true, takes: ["USER", "PROVIDER"], about: "Not supported; use an sdb:// value" },
} as const;

export const FLAG_GROUPS: Record<string, Record<string, FlagSpec>> = {
  Modes: modes,
  "Choosing machines": selection,
  Running: running,
  Output: output,
  General: general,
};

const table = { ...modes, ...selection, ...running, ...output, ...general };

export type FlagName = keyof typeof table;

/** The one table behind the parser, the Saltfile, help and completion. */
export const FLAGS: Record<FlagName, FlagSpec> = table;
export const FLAG_NAMES = Object.keys(FLAGS) as FlagName[];
export const MODE_FLAGS = Object.keys(modes) as FlagName[];

type ValueOf<Spec> = Spec extends { kind: "list" } | { takes: readonly [string, string] }
  ? string[]
  : Spec extends { kind: string }
    ? number
    : Spec extends { choices: readonly (infer Choice)[] }
      ? Choice
      : Spec extends { takes: unknown }
        ? string
        : true;

/** Only the flags that were given. */
export type Flags = { -readonly [Name in FlagName]?: ValueOf<(typeof table)[Name]> };

/** A flag as messages name it. */
export function flagLabel(name: FlagName): string {
  const { short } = FLAGS[name];
  return short ? `-${short}/--${name}` : `--${name}`;
}
