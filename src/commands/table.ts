import type { Command } from "./command.js";
import type { FlagName } from "./flags.js";

export interface Entry {
  /** Which of the strict flags, `map`, `profile` and `hard` it acts on. */
  takes: FlagName[];
  /** Flags that it cannot act on, and must not pass over even in a Saltfile. */
  refuses?: FlagName[];
  /** It has nothing to do with the user's machines, so it stays out of their configuration and default log file. */
  apart?: true;
  load(): Promise<Command>;
}

export interface Verb extends Entry {
  /** What follows the verb, for help. */
  usage: string;
  about: string;
}

export interface Mode extends Entry {
  /** Any of these chooses it. */
  flags: FlagName[];
}

const PLAN: FlagName[] = ["dry-run", "detailed-exitcode"];
const SELECT: FlagName[] = ["map", "roster", "provider", "exclude"];
const CREATE: FlagName[] = [...PLAN, "on-error", "replace-key"];
const FROM_FILES: FlagName[] = [...CREATE, "explain", "provider", "exclude", "fleet"];

const machines = () => import("./machines.js");
const queries = () => import("./queries.js");

export const VERBS: Record<string, Verb> = {
  verify: {
    usage: "[TARGET...]",
    about: "Verify machines again, now",
    takes: [...SELECT, "profile"],
    load: async () => (await machines()).verify,
  },
  call: {
    usage: "TARGET FUNCTION [ARG...]",
    about: "Run a Salt function on machines, over SSH",
    takes: [...SELECT, "profile", "batch"],
    load: async () => (await machines()).call,
  },
  jobs: {
    usage: "[JID]",
    about: "List past runs, or show one with its timeline",
    takes: [],
    load: async () => (await import("./jobs.js")).jobs,
  },
  reap: {
    usage: "",
    about: "Destroy the machines that are past their ttl",
    takes: [...PLAN, "provider"],
    refuses: ["exclude"],
    load: async () => (await machines()).reap,
  },
  etcd: {
    usage: "COMMAND [ARG...]",
    about: "get, set, ls, rm or watch a key; show a pillar; import file state",
    takes: ["etcd-profile", "ttl", "recurse", "count"],
    load: async () => (await import("./etcd.js")).etcd,
  },
  demo: {
    usage: "",
    about: "See it work on sandbox machines, with no account",
    apart: true,
    takes: [],
    load: async () => (await import("./demo.js")).demo,
  },
  completion: {
    usage: "",
    about: "Print a completion script for bash, zsh or fish",
    apart: true,
    takes: [],
    load: async () => (await import("./completion.js")).completion,
  },
};

/** In salt-cloud's order: of several that are given, the first runs. */
export const MODES: Mode[] = [
  { flags: ["update-bootstrap"], takes: [], load: async () => (await queries()).updateBootstrap },
  { flags: ["query", "full-query", "select-query"], takes: SELECT, load: async () => (await queries()).query },
  { flags: ["list-providers"], takes: [], load: async () => (await queries()).listProviders },
  { flags: ["list-profiles"], takes: [], load: async () => (await queries()).listProfiles },
  { flags: ["list-locations", "list-images", "list-sizes"], takes: [], load: async () => (await queries()).catalog },
  { flags: ["destroy"], takes: [...SELECT, ...PLAN, "profile"], load: async () => (await machines()).destroy },
  { flags: ["action"], takes: [...SELECT, ...PLAN], load: async () => (await machines()).action },
  { flags: ["function"], takes: [], load: async () => (await queries()).callFunction },
  { flags: ["profile"], takes: [...FROM_FILES, "roster"], load: async () => (await machines()).create },
  { flags: ["map"], takes: [...FROM_FILES, "hard"], load: async () => (await machines()).create },
  { flags: ["bootstrap"], takes: CREATE, load: async () => (await machines()).bootstrap },
  { flags: ["roster"], takes: FROM_FILES, load: async () => (await machines()).create },
];

/** Flags of which only one may be given. */
export const EXCLUSIVE: FlagName[][] = [
  ["query", "full-query", "select-query", "list-providers", "list-profiles"],
  ["list-locations", "list-images", "list-sizes"],
  ["map", "roster"],
];
