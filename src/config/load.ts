import { isMapping, type Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import type { Position, Problem } from "../common/problem.js";
import type {
  BrokenProvider,
  Config,
  Environment,
  LoadOptions,
  MachineSpec,
  ProfileSummary,
  ProviderSpec,
  Template,
} from "./config.js";
import { GIVEN_MAP } from "./config.js";
import { readConfigFiles, withAdditions } from "./config-files.js";
import type { MachineFile } from "./machine-count.js";
import { type MainOptions, optsOf, readMainOptions, warnOfUnknownMainKeys } from "./main-options.js";
import { type MapEntry, readMap } from "./map.js";
import { definitionsOf } from "./map-opts.js";
import { Problems, type Warn, warnOnce } from "./problems.js";
import { type Profile, Profiles } from "./profiles.js";
import { type Provider, Providers } from "./providers.js";
import { Renderer } from "./renderer.js";
import { linkRequires } from "./requires.js";
import { readRoster } from "./roster.js";
import { respell } from "./salt-cloud-keys.js";
import { registerSecretsIn } from "./secret-names.js";
import { explain, type Request, Specs } from "./specs.js";
import { identityOf, readTemplateFile } from "./template-file.js";
import { type Node, nodeAt, type Path, positionIn, scalar, type Table, tableOf, without } from "./tree.js";
import { warnOfUnused } from "./unused.js";

/** Reads the configuration's files. Providers and profiles are checked when they are asked for. */
export async function loadConfig(options: LoadOptions): Promise<Config> {
  const problems = new Problems(warnOnce(options.warn));
  const files = withAdditions(readConfigFiles(options.configDir, problems), options.additions);
  problems.throwIfAny();
  for (const written of [files.providers, files.profiles]) registerSecretsIn(written);
  const main = await readMainOptions(files, options, problems);
  problems.throwIfAny();
  const providers = await Providers.read(files.providers, files.dir, options);
  return new LoadedConfig(main, new Profiles(files.profiles, providers, files.dir), options, problems.warn);
}

class LoadedConfig implements Config {
  readonly dir: string;
  readonly masterFile: string;
  readonly run: Config["run"];
  readonly opts: Mapping;
  readonly warn: Warn;
  readonly explain = explain;
  readonly #main: MainOptions;
  readonly #providers: Providers;
  readonly #profiles: Profiles;
  readonly #givenMaps: Mapping | undefined;
  readonly #renderer: Renderer;
  readonly #specs: Specs;
  readonly #environments = new Map<string, Environment>();
  #warnedOfUnused = false;

  constructor(main: MainOptions, profiles: Profiles, { additions, signal }: LoadOptions, warn: Warn) {
    ({ dir: this.dir, masterFile: this.masterFile, run: this.run, opts: this.opts } = main);
    this.warn = warn;
    this.#main = main;
    this.#providers = profiles.providers;
    this.#profiles = profiles;
    this.#givenMaps = additions?.maps;
    this.#renderer = new Renderer(this, signal);
    this.#specs = new Specs(main);
  }

  readonly positionOf = (...path: Path): Position | undefined => positionIn(this.#main.tree, path);

  providerNames(): { alias: string; driver: string }[] {
    for (const { driver, errors } of this.#providers.all) if (!driver) errors.forEach(this.warn);
    return this.#providers.all.filter(({ driver }) => driver).map(({ name, driver }) => ({ alias: name, driver }));
  }

  async providers(selector?: string): Promise<{ usable: ProviderSpec[]; broken: BrokenProvider[] }> {
    this.#warnOfMainKeys();
    const wanted = selector === undefined ? this.#providers.all : this.#providers.select(selector);
    // `profiles` cannot wait for etcd, and a query must look in every profile's location.
    const locations = this.#profiles.all.flatMap(({ settings }) => nodeAt(settings, "location") ?? []);
    await this.#fetchSdb([...wanted.filter(({ schema }) => schema).map(({ settings }) => settings), ...locations]);
    const usable: ProviderSpec[] = [];
    const broken: BrokenProvider[] = [];
    for (const provider of wanted) {
      const lacked = provider.errors.find(({ code }) => code === "unknown-driver");
      if (lacked && selector === undefined) {
        this.warn({ ...lacked, message: `${lacked.message} Its machines are left out.` });
        continue;
      }
      const problems = new Problems(this.warn);
      const spec = this.#specs.provider(provider, problems);
      if (spec && problems.errors.length === 0) usable.push(spec);
      else broken.push({ alias: provider.name, driver: provider.driver, problems: problems.errors });
    }
    if (selector !== undefined && broken.length > 0) throw new ConfigError(broken.flatMap(({ problems }) => problems));
    return { usable, broken };
  }

  profiles(): ProfileSummary[] {
    // Its own, since nothing has been fetched for these profiles.
    const specs = new Specs(this.#main);
    return this.#profiles.all.flatMap((profile) => {
      const provider = this.#profiles.providerOf(profile);
      const faults = provider && "code" in provider ? [provider] : profile.errors;
      faults.forEach(this.warn);
      if (!provider || "code" in provider || faults.length > 0) return [];
      const location = specs.locationOf(provider, profile);
      return [{ name: profile.name, alias: provider.name, driver: provider.driver, location }];
    });
  }

  async fromProfile(name: string, names: string[], extra: Mapping = {}): Promise<MachineSpec[]> {
    const problems = new Problems(this.warn);
    this.#warnOfMainKeys();
    const profile = this.#profiles.find(name, undefined, "You asked for");
    const requests = this.#requests(profile, this.#entries(names, extra), problems);
    return this.#finish(await this.#machines(requests, problems), requests, problems);
  }

  async withoutProfile(name: string, under: ProviderSpec | "saltify", extra: Mapping = {}): Promise<MachineSpec> {
    const problems = new Problems(this.warn);
    this.#warnOfMainKeys();
    const { all } = this.#providers;
    const defined = under !== "saltify" && all.find((one) => one.name === under.alias && one.driver === under.driver);
    const provider = defined || (await this.#providers.bareSaltify());
    const requests = this.#entries([name], extra).map((entry) => requestFor(entry, provider, undefined));
    const [machine] = await this.#machines(requests, problems);
    if (!machine || problems.errors.length > 0) throw new ConfigError(problems.errors);
    return machine;
  }

  async fromMap(file: string): Promise<MachineSpec[]> {
    const problems = new Problems(this.warn);
    const root = await this.#readMachines("map", file);
    if (root.entries.size === 0) throw emptyFile(root.at, "map", "Write a profile's name, with its machines under it.");
    const names = new Map<string, string>();
    const requests = readMap(root, problems).flatMap(({ profile: { text, at }, entries }) => {
      for (const { key, name } of entries) names.set(key.text, name).set(name, name);
      if (text === "include") {
        const message = "A map cannot include another with the key `include`.";
        problems.add({ code: "unsupported-setting", at, message, fix: "Use Jinja's {% include 'FILE' %}." });
        return [];
      }
      return this.#requests(this.#profiles.find(text, at, "The map uses"), entries, problems);
    });
    const machines = await this.#machines(requests, problems);
    linkRequires(machines, names, problems);
    return this.#finish(machines, requests, problems);
  }

  async fromRoster(file: string, profileName?: string): Promise<MachineSpec[]> {
    const problems = new Problems(this.warn);
    const root = await this.#readMachines("roster", file);
    if (root.entries.size === 0) throw emptyFile(root.at, "roster", "Write `NAME: ADDRESS` for each host.");
    const entries = readRoster(root, nodeAt(this.#main.tree, "roster_defaults"), problems);
    let requests: Request[];
    if (profileName === undefined) {
      const provider = await this.#providers.bareSaltify();
      requests = entries.map((entry) => requestFor(entry, provider, undefined));
    } else {
      const profile = this.#profiles.find(profileName, undefined, "You asked for");
      requests = this.#requests(profile, entries, problems);
      const schema = requests[0]?.provider.schema;
      if ("key" in profile && schema && !schema.existingHosts) {
        const message = `${profile.label} makes new machines with ${schema.name}, and a roster's hosts exist already.`;
        problems.add({
          code: "wrong-driver",
          at: profile.key.at,
          message,
          fix: "Use a profile of a saltify provider.",
        });
      }
    }
    return this.#finish(await this.#machines(requests, problems), requests, problems);
  }

  mapIdentity(file: string): string {
    return file.startsWith(GIVEN_MAP) ? file : identityOf(file, this);
  }

  async environmentOf(file: string): Promise<Environment> {
    const identity = this.mapIdentity(file);
    if (!this.#environments.has(identity)) await this.#readMachines("map", file);
    return this.#environments.get(identity) as Environment;
  }

  render(template: Template): Promise<string> {
    return this.#renderer.text(template);
  }

  async #readMachines(kind: MachineFile, file: string): Promise<Table> {
    if (file.startsWith(GIVEN_MAP)) return this.#givenMap(file);
    const main = this.#main;
    const definitions = definitionsOf(this.#profiles);
    const overlay = optsOf(main.sdb.fill(definitions));
    const { root, source, environment, optsRead } = await readTemplateFile(kind, file, this, this.#renderer, overlay);
    main.templateKeys.addTemplate(source);
    main.templateKeys.addSettings(root);
    this.#warnOfMainKeys();
    const options = optsRead.flatMap((key) => nodeAt(definitions, key) ?? nodeAt(main.written, key) ?? []);
    const bySdb = main.sdb.variablesIn([root, ...options]);
    const unset = bySdb.filter((name) => !Object.hasOwn(process.env, name));
    this.#environments.set(this.mapIdentity(file), {
      read: [...new Set([...environment.read, ...bySdb])].sort(),
      unset: [...new Set([...environment.unset, ...unset])].sort(),
    });
    return root;
  }

  #givenMap(file: string): Table {
    const map = this.#givenMaps?.[file.slice(GIVEN_MAP.length)];
    if (!isMapping(map)) {
      const fix = "Give it as a mapping of profiles, in map_data or in the pillar under cloud:maps.";
      throw new ConfigError({ code: "missing-file", at: { file }, message: "There is no such map.", fix });
    }
    // Whatever made the data may give other machines under the same name next time.
    this.#environments.set(file, { read: ["*"], unset: [] });
    return tableOf(map, { at: { file }, layer: "map" });
  }

  /** Not done on loading, since a map that is yet to be read may be what such a key is for. */
  #warnOfMainKeys(): void {
    const schemas = new Set(this.#providers.all.flatMap(({ schema }) => schema?.settings ?? []));
    const driverKeys = [...schemas].flatMap(({ shape }) => Object.keys(shape));
    warnOfUnknownMainKeys(this.#main, driverKeys, this.warn);
  }

  /** Asks etcd for the `sdb://` values in `layers` and in the main file. */
  #fetchSdb(layers: Node[]): Promise<void> {
    return this.#main.sdb.fetch(new Set([this.#main.lowest, ...layers]), this.opts);
  }

  #entries(names: string[], extra: Mapping): MapEntry[] {
    const origin = { at: undefined, layer: "map" } as const;
    const overrides = respell(tableOf(extra, origin), this.warn);
    return names.map((name) => ({ key: scalar(name, origin), name, overrides }));
  }

  /** None if the profile was not found or has errors, which are added to `problems`. */
  #requests(profile: Profile | Problem, entries: MapEntry[], problems: Problems): Request[] {
    problems.addAll("code" in profile ? [profile] : profile.errors);
    if ("code" in profile || profile.errors.length > 0) return [];
    profile.warnings.forEach(problems.warn);
    const profiles = this.#profiles;
    const usual = profiles.providerOf(profile) ?? lacksProvider(profile);
    return entries.flatMap((entry) => {
      const provider = profiles.providerOf({ label: `"${entry.name}"`, settings: entry.overrides }) ?? usual;
      if (!("code" in provider)) return requestFor(entry, provider, profile);
      problems.add(provider);
      return [];
    });
  }

  async #machines(requests: Request[], problems: Problems): Promise<MachineSpec[]> {
    await this.#fetchSdb(
      requests.flatMap(({ provider, profile, own }) => [provider.settings, profile?.settings ?? own, own]),
    );
    return this.#specs.machines(requests, problems);
  }

  #finish(machines: MachineSpec[], requests: Request[], problems: Problems): MachineSpec[] {
    if (!this.#warnedOfUnused) warnOfUnused(this.#main, this.#profiles, requests, problems);
    this.#warnedOfUnused = true;
    problems.throwIfAny();
    return machines;
  }
}

function requestFor({ key, name, overrides }: MapEntry, provider: Provider, profile: Profile | undefined): Request {
  return { name, entry: key.text, at: key.at, provider, profile, own: without(overrides, "provider") };
}

function lacksProvider({ label, key }: Profile): Problem {
  const fix = "Add `provider:` to it, or use a profile that extends it.";
  return { code: "missing-setting", at: key.at, message: `${label} has no provider.`, fix };
}

function emptyFile(at: Position | undefined, kind: string, fix: string): ConfigError {
  return new ConfigError({ code: "empty-file", at, message: `This ${kind} is empty, or holds only comments.`, fix });
}
