// Every command and mode. The parser, help and completion all read this table, so a new command is one entry here.
import type { Command } from "./command.js";
import { type FlagName, MODE_FLAGS } from "./flags.js";
import * as fleet from "./fleet.js";
import * as jobs from "./jobs.js";
import * as machines from "./machines.js";
import * as queries from "./queries.js";

export interface Entry {
  /** The arguments that follow it, for help. */
  usage?: string;
  /** For its own help: more sentences, and pairs of a command line and what that does. */
  details?: string;
  examples?: [string, string][];
  /** The flags that it acts on, which its help lists. A strict flag that is not here is an error. */
  takes: FlagName[];
  /** Flags that it cannot act on, and must not pass over even in a Saltfile. */
  refuses?: FlagName[];
  /** It has nothing to do with the user's machines, so it stays out of their configuration and default log file. */
  standalone?: true;
  /** Salt runs it from any folder, and its own runner reads no Saltfile. */
  ignoresSaltfile?: true;
  run: Command;
}

export interface Verb extends Entry {
  usage: string;
  about: string;
  /** It takes a name and then another program's command line, which must come after `--`. */
  passesCommand?: true;
}

export interface Mode extends Entry {
  /** Any of these chooses it. */
  flags: FlagName[];
}

const PLAN: FlagName[] = ["dry-run", "detailed-exitcode"];
/** For a command that shows its plan and asks first. */
const ASK: FlagName[] = [...PLAN, "assume-yes"];
const SELECT: FlagName[] = ["map", "roster", "provider", "exclude"];
const PARALLEL: FlagName[] = ["parallel", "pool-size"];
const CREATE: FlagName[] = [...PLAN, "on-error", "replace-key", "script-args", "keep-tmp", "show-deploy-args"];
const FROM_FILES: FlagName[] = [...CREATE, ...PARALLEL, "no-deploy", "explain", "provider", "exclude", "fleet"];

const TARGETS = "A target is a name, a glob or a comma-separated list.";

export const VERBS: Record<string, Verb> = {
  status: {
    usage: "[TARGET...]",
    about: "Show one line a machine: its state, Salt, key, drift and expiry",
    details: `${TARGETS} With none, it also lists the keys that have no machine.`,
    takes: [...SELECT, "profile"],
    run: fleet.status,
  },
  ssh: {
    usage: "NAME [-- COMMAND]",
    about: "Log in to a machine as saltern does",
    details: "The exit code is the command's.",
    examples: [["saltern ssh web1 -- df -h /", "Run one command"]],
    passesCommand: true,
    takes: ["map", "roster", "provider", "profile"],
    run: fleet.ssh,
  },
  inventory: {
    usage: "[TARGET...]",
    about: "List machines and their logins for salt-ssh, Ansible or ssh",
    examples: [["saltern inventory --format ansible > hosts.yml", "Write an Ansible inventory"]],
    takes: ["format", ...SELECT, "profile"],
    run: fleet.inventory,
  },
  verify: {
    usage: "[TARGET...]",
    about: "Verify machines again, now",
    details: `${TARGETS} With none, every known machine is verified.`,
    takes: [...SELECT, "profile", ...PARALLEL],
    run: machines.verify,
  },
  call: {
    usage: "TARGET FUNCTION [ARG...]",
    about: "Run a Salt function on machines, over SSH",
    details: `${TARGETS} Put -- before arguments that start with a dash.`,
    examples: [
      ["saltern call 'web*' test.version", "Ask for Salt's version"],
      ["saltern call db state.apply test=True", "Show what a highstate would change"],
    ],
    takes: [...SELECT, "profile", "batch"],
    run: machines.call,
  },
  jobs: {
    usage: "[JID | last]",
    about: "List past runs, or show one with its timeline and errors",
    examples: [
      ["saltern jobs last --failed", "Show why the last failed run failed"],
      ["saltern jobs --machine web1", "List the runs that worked on web1"],
    ],
    takes: ["failed", "machine"],
    run: jobs.jobs,
  },
  gc: {
    usage: "",
    about: "Remove old jobs and their logs",
    details: "It never removes a machine's record or a key.",
    takes: ["older-than", "dry-run"],
    run: jobs.gc,
  },
  reap: {
    usage: "",
    about: "Destroy the machines that are past their ttl",
    takes: [...ASK, "provider", "map", ...PARALLEL],
    refuses: ["exclude"],
    run: machines.reap,
  },
  upgrade: {
    usage: "TARGET...",
    about: "Bring minions to salt_version, one batch at a time",
    takes: [...SELECT, ...ASK, "batch"],
    run: machines.upgrade,
  },
  "rotate-key": {
    usage: "TARGET...",
    about: "Give minions new keys",
    takes: [...SELECT, ...ASK, "batch"],
    run: machines.rotateKey,
  },
  replace: {
    usage: "TARGET...",
    about: "Build cloud machines again from today's settings",
    takes: [...SELECT, ...ASK, "batch"],
    run: machines.replace,
  },
  forget: {
    usage: "NAME...",
    about: "Drop a machine's record and key, and leave the machine",
    takes: [...ASK, "provider"],
    refuses: ["exclude"],
    run: machines.forget,
  },
  etcd: {
    usage: "COMMAND [ARG...]",
    about: "get, set, ls, rm or watch a key; show a pillar; import file state",
    examples: [
      ["saltern etcd get KEY", "Read a key, or a folder with --recurse"],
      ["saltern etcd set KEY VALUE", "Write a key. A VALUE of - is read from stdin"],
      ["saltern etcd ls [PATH]", "List a folder"],
      ["saltern etcd rm KEY", "Remove a key, or a folder with --recurse"],
      ["saltern etcd watch KEY", "Print each change"],
      ["saltern etcd pillar NAME", "Show a minion's pillar"],
      ["saltern etcd import [returns]", "Copy the state folder, or only its jobs"],
    ],
    takes: ["etcd-profile", "ttl", "recurse", "count"],
    run: async (context) => (await import("./etcd.js")).etcd(context),
  },
  "salt-setup": {
    usage: "",
    about: "Make Salt's cloud runner, module and states use saltern",
    details: "Run it as root on the master. It shows what it will do, asks, and can be run again.",
    takes: ["dry-run", "assume-yes"],
    run: async (context) => (await import("./salt.js")).saltSetup(context),
  },
  "salt-request": {
    usage: "",
    about: "Answer one call of those, as JSON on stdin and stdout",
    ignoresSaltfile: true,
    takes: [],
    run: async (context) => (await import("./salt.js")).saltRequest(context),
  },
  demo: {
    usage: "",
    about: "See it work on sandbox machines, with no account",
    standalone: true,
    takes: [],
    run: async (context) => (await import("./demo.js")).demo(context),
  },
  completion: {
    usage: "",
    about: "Print a completion script for bash, zsh or fish",
    examples: [["saltern completion >> ~/.bashrc", "Complete flags and commands in bash"]],
    standalone: true,
    takes: [],
    run: async (context) => (await import("./completion.js")).completion(context),
  },
};

/** Whether a line's first word is a verb that takes another program's command line. After a mode, it is a machine. */
export function passesCommand(word: string, leading: FlagName[]): boolean {
  return VERBS[word]?.passesCommand === true && !leading.some((name) => MODE_FLAGS.includes(name));
}

/** In salt-cloud's order: of several that are given, the first runs. */
export const MODES: Mode[] = [
  { flags: ["update-bootstrap"], takes: [], run: queries.updateBootstrap },
  { flags: ["query", "full-query", "select-query"], takes: SELECT, run: queries.query },
  { flags: ["list-providers"], takes: [], run: queries.listProviders },
  { flags: ["list-profiles"], takes: [], run: queries.listProfiles },
  { flags: ["list-locations", "list-images", "list-sizes"], takes: [], run: queries.catalog },
  {
    flags: ["destroy"],
    usage: "NAME...",
    takes: [...SELECT, ...ASK, "profile", ...PARALLEL],
    run: machines.destroy,
  },
  {
    flags: ["action"],
    usage: "NAME... [KEY=VALUE...]",
    takes: [...SELECT, ...ASK, ...PARALLEL],
    run: machines.action,
  },
  { flags: ["function"], usage: "[KEY=VALUE...]", takes: [], run: queries.callFunction },
  { flags: ["profile"], usage: "NAME...", takes: [...FROM_FILES, "roster"], run: machines.create },
  { flags: ["map"], usage: "[NAME...]", takes: [...FROM_FILES, "assume-yes", "hard"], run: machines.create },
  { flags: ["bootstrap"], usage: "[ID] [KEY=VALUE...]", takes: CREATE, run: machines.bootstrap },
  { flags: ["roster"], usage: "[NAME...]", takes: FROM_FILES, run: machines.create },
];

/** Flags of which only one may be given. */
export const EXCLUSIVE: FlagName[][] = [
  ["query", "full-query", "select-query", "list-providers", "list-profiles"],
  ["list-locations", "list-images", "list-sizes"],
  ["map", "roster"],
];
