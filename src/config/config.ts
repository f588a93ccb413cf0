import type * as z from "zod";
import type { Mapping } from "../common/data.js";
import type { Position, Problem } from "../common/problem.js";
import type { MachineSettings, RunSettings } from "./settings.js";

/** The layers of the merge, lowest first. */
export type Layer = "master" | "main" | "provider" | "profile" | "map" | "command line";

/** As much of a driver as reading its settings takes. */
export interface DriverSchema {
  /** The name that results use. Other spellings resolve to it. */
  name: string;
  /** Its own settings. What only a machine needs, such as `image`, is optional here and demanded by its `check`. */
  settings: z.ZodObject;
  /** It makes no machines, and so can take a roster's. */
  existingHosts?: boolean;
}

/** Configuration that is in no file, such as that of a minion's pillar. */
export interface Additions {
  /** Merged over the main file. */
  main?: Mapping;
  /** These replace any of the same name in the files. */
  providers?: Mapping;
  profiles?: Mapping;
  /** Each is read as the map `given:NAME`. */
  maps?: Mapping;
}

export const GIVEN_MAP = "given:";

export interface LoadOptions {
  additions?: Additions;
  /** Default: `$SALT_CONFIG_DIR`, else `/etc/salt`. */
  configDir?: string;
  /** The command line's layer, under salt-cloud's key names. */
  overrides?: Mapping;
  /** Resolves to `undefined` for a driver that we lack. A path is relative to `configDir`. */
  findDriver(name: string, configDir: string): Promise<DriverSchema | undefined>;
  /** Offered when a provider names no driver, or one that we lack. */
  builtInDrivers?: string[];
  /** Told of each warning once. */
  warn(problem: Problem): void;
  /** Open no connection: `sdb://` values from etcd stay unresolved. */
  offline?: boolean;
  signal: AbortSignal;
}

/** Checked settings that know where they were written. */
export interface Sourced<Own = Mapping> {
  /** Merged and checked, with defaults, `sdb://` values and absolute paths. Machines share values: change none. */
  settings: MachineSettings & Own;
  /**
   * For a setting that was not written, the place of the machine, profile or provider that lacks it. A machine's `name`
   * has a place only in a map or roster.
   */
  positionOf(...path: (string | number)[]): Position | undefined;
  /** `undefined` for a default. */
  layerOf(...path: (string | number)[]): Layer | undefined;
}

/** A provider's settings are main < provider < command line. */
export interface ProviderSpec<Own = Mapping> extends Sourced<Own> {
  alias: string;
  /** The driver's own name, whichever spelling was written. */
  driver: string;
  /** `driver:` as it was written, which for a plug-in may be a path. */
  driverSource: string;
}

export interface MachineSpec<Own = Mapping> extends Sourced<Own> {
  name: string;
  /** Its key in the map or roster, which `name:` may differ from. Otherwise the name. */
  entry: string;
  profile: string | undefined;
  /** The same object for all machines of one provider. */
  provider: ProviderSpec<Own>;
  /** The names (not the entry keys) of the machines that it requires. */
  requires: string[];
  /** The merged settings with no defaults, unknown keys included: a template's `vm`. */
  written: Mapping;
}

export interface ProfileSummary {
  name: string;
  alias: string;
  driver: string;
  /** Its effective `location`, so that queries look there too. */
  location: string | undefined;
}

export interface Explanation {
  driver: string;
  provider: string;
  profile: string | null;
  /** As written, merged, with secrets masked. */
  settings: Mapping;
  /** For each dotted setting name, `file:line` or `command line`. */
  sources: Record<string, string>;
}

/** What a map took from the environment: through Jinja, in any file that it imports, or as an `sdb://` value. */
export interface Environment {
  /** The variables' names. `*` stands for any, where Salt ran the map as a program, or it was given as data. */
  read: string[];
  /** Those of them that were not set, where the map gave no default. */
  unset: string[];
}

export interface Template {
  source: string;
  file: string;
  /** Such as `jinja|yaml`. A `#!` line in the source beats it. */
  renderers: string;
  /** Laid over `opts`, key by key. The template's `grains` and `pillar` come from the result. */
  overlay: Mapping;
  /** More variables. */
  variables?: Mapping;
}

/** Each method that reads settings throws one `ConfigError` with all the problems of what it was asked for. */
export interface Config {
  dir: string;
  /** The local master's configuration file, which need not exist. */
  masterFile: string;
  /** With `state_dir` and the script search path resolved to absolute paths. */
  run: RunSettings & { state_dir: string };
  /** The main file over the master's, as plain data with `sdb://` resolved: a template's `opts`, and etcd's profiles. */
  opts: Mapping;
  /** Where a top-level key of `opts` was written. */
  positionOf(...path: (string | number)[]): Position | undefined;
  /** Reports a warning about the configuration, once however many machines share it. */
  warn(problem: Problem): void;
  /** Every provider as written, with no check. */
  providerNames(): { alias: string; driver: string }[];
  /**
   * The providers that `selector` (an alias, a driver or `alias:driver`) matches, or all. One whose driver we lack is
   * an error if selected, else a warning. With no selector, one with faulty settings is returned in `broken`.
   */
  providers(selector?: string): Promise<{ usable: ProviderSpec[]; broken: BrokenProvider[] }>;
  profiles(): ProfileSummary[];
  /** `-p`. `extra` lies at the map entry's level. */
  fromProfile(profile: string, names: string[], extra?: Mapping): Promise<MachineSpec[]>;
  /** A machine with no profile, under a provider, or (for `-b`) under a saltify provider that needs no file. */
  withoutProfile(name: string, provider: ProviderSpec | "saltify", extra?: Mapping): Promise<MachineSpec>;
  /** `-m`, in file order. `requires` is known to name machines of the map, with no loop. */
  fromMap(file: string): Promise<MachineSpec[]>;
  /**
   * The same text for every way to name one map, which `fromMap` takes too: the file's real path, or a `salt://` address
   * if no local file serves it.
   */
  mapIdentity(file: string): string;
  /** Of the map as `fromMap` last rendered it. It is rendered now if it has not been. */
  environmentOf(file: string): Promise<Environment>;
  /** Text from a template, such as user data, which sees the names and files that a map does. */
  render(template: Template): Promise<string>;
  /** Each host of a salt-ssh roster, its login laid over `profile` or over a bare saltify provider. */
  fromRoster(file: string, profile?: string): Promise<MachineSpec[]>;
  explain(machine: MachineSpec): Explanation;
}

export interface BrokenProvider {
  alias: string;
  driver: string;
  problems: Problem[];
}
