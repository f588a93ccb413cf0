import { isMapping, type Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import type { Position, Problem } from "../common/problem.js";
import type {
  BrokenProvider,
  Config,
  DriverSchema,
  Environment,
  Explanation,
  MachineSpec,
  ProfileSummary,
  ProviderSpec,
  Template,
} from "./config.js";
import { GIVEN_MAP } from "./config.js";
import type { MachineFile } from "./machine-count.js";
import { type MainOptions, optsOf, warnOfUnknownMainKeys } from "./main-options.js";
import { type MapEntry, readMap } from "./map.js";
import { definitionsOf } from "./map-opts.js";
import { Problems, type Warn } from "./problems.js";
import type { Profile, Profiles } from "./profiles.js";
import { type Provider, Providers } from "./providers.js";
import type { Renderer } from "./renderer.js";
import { linkRequires } from "./requires.js";
import { readRoster } from "./roster.js";
import { respell } from "./salt-cloud-keys.js";
import { type Request, Specs } from "./specs.js";
import { identityOf, readTemplateFile } from "./template-file.js";
import { nodeAt, type Path, positionIn, scalar, type Table, tableOf, textAt, without } from "./tree.js";
import { warnOfUnused } from "./unused.js";

export interface Loaded {
  dir: string;
  masterFile: string;
  main: MainOptions;
  providers: Providers;
  profiles: Profiles;
  renderer: Renderer;
  /** The maps that were given as data. */
  maps: Mapping;
  findDriver(name: string): Promise<DriverSchema | undefined>;
  warn: Warn;
}

export class LoadedConfig implements Config {
  readonly dir: string;
  readonly masterFile: string;
  readonly run: Config["run"];
  readonly opts: Mapping;
  readonly #loaded: Loaded;
  readonly #specs: Specs;
  #bareSaltify: Promise<Provider> | undefined;
  #toldOfUnused = false;
  readonly #environments = new Map<string, Environment>();

  constructor(loaded: Loaded) {
    this.dir = loaded.dir;
    this.masterFile = loaded.masterFile;
    this.run = loaded.main.run;
    this.opts = loaded.main.opts;
    this.#loaded = loaded;
    this.#specs = new Specs(loaded.main, loaded.dir);
  }

  readonly positionOf = (...path: Path): Position | undefined => positionIn(this.#loaded.main.tree, path);

  warn(problem: Problem): void {
    this.#loaded.warn(problem);
  }

  providerNames(): { alias: string; driver: string }[] {
    const { providers, warn } = this.#loaded;
    for (const { driver, errors } of providers.all) if (!driver) errors.forEach(warn);
    return providers.all.filter(({ driver }) => driver).map(({ name, driver }) => ({ alias: name, driver }));
  }

  async providers(selector?: string): Promise<{ usable: ProviderSpec[]; broken: BrokenProvider[] }> {
    const { providers, warn } = this.#loaded;
    this.#warnOfMainKeys();
    const wanted = selector === undefined ? providers.all : providers.select(selector);
    await this.#specs.fetch(wanted.filter(({ schema }) => schema).map(({ settings }) => settings));
    await this.#fetchLocations();
    const usable: ProviderSpec[] = [];
    const broken: BrokenProvider[] = [];
    for (const provider of wanted) {
      const lacked = provider.errors.find(({ code }) => code === "unknown-driver");
      if (lacked && selector === undefined) {
        warn({ ...lacked, message: `${lacked.message} Its machines are left out.` });
        continue;
      }
      const problems = new Problems(warn);
      const spec = this.#specs.provider(provider, problems);
      if (spec && problems.errors.length === 0) usable.push(spec);
      else broken.push({ alias: provider.name, driver: provider.driver, problems: problems.errors });
    }
    if (selector !== undefined && broken.length > 0) throw new ConfigError(broken.flatMap(({ problems }) => problems));
    return { usable, broken };
  }

  profiles(): ProfileSummary[] {
    const { profiles, warn, main, dir } = this.#loaded;
    // Its own, since nothing has been fetched for these profiles.
    const specs = new Specs(main, dir);
    return profiles.all.flatMap((profile) => {
      const provider = profiles.providerOf(profile);
      const faults = provider && "code" in provider ? [provider] : profile.errors;
      faults.forEach(warn);
      if (!provider || "code" in provider || faults.length > 0) return [];
      const merged = specs.merged(provider, profile);
      const written = textAt(merged, "location");
      const location = written?.startsWith("sdb://") ? undefined : written;
      return [{ name: profile.name, alias: provider.name, driver: provider.driver, location }];
    });
  }

  async fromProfile(name: string, names: string[], extra: Mapping = {}): Promise<MachineSpec[]> {
    const problems = new Problems(this.#loaded.warn);
    this.#warnOfMainKeys();
    const profile = this.#profile(name, undefined, "You asked for", problems);
    const requests = profile ? this.#requests(profile, this.#entries(names, extra), problems) : [];
    return this.#finish(await this.#machines(requests, problems), requests, problems);
  }

  async withoutProfile(name: string, under: ProviderSpec | "saltify", extra: Mapping = {}): Promise<MachineSpec> {
    const problems = new Problems(this.#loaded.warn);
    this.#warnOfMainKeys();
    const { all } = this.#loaded.providers;
    const defined = under !== "saltify" && all.find((one) => one.name === under.alias && one.driver === under.driver);
    const provider = defined || (await this.#saltify());
    const requests = this.#entries([name], extra).map((entry) => requestFor(entry, provider, undefined));
    const [machine] = await this.#machines(requests, problems);
    if (!machine || problems.errors.length > 0) throw new ConfigError(problems.errors);
    return machine;
  }

  async fromMap(file: string): Promise<MachineSpec[]> {
    const problems = new Problems(this.#loaded.warn);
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
      const profile = this.#profile(text, at, "The map uses", problems);
      return profile ? this.#requests(profile, entries, problems) : [];
    });
    const machines = await this.#machines(requests, problems);
    linkRequires(machines, names, problems);
    return this.#finish(machines, requests, problems);
  }

  async fromRoster(file: string, profileName?: string): Promise<MachineSpec[]> {
    const problems = new Problems(this.#loaded.warn);
    const root = await this.#readMachines("roster", file);
    if (root.entries.size === 0) throw emptyFile(root.at, "roster", "Write `NAME: ADDRESS` for each host.");
    const entries = readRoster(root, nodeAt(this.#loaded.main.tree, "roster_defaults"), problems);
    let requests: Request[] = [];
    if (profileName === undefined) {
      const provider = await this.#saltify();
      requests = entries.map((entry) => requestFor(entry, provider, undefined));
    } else {
      const profile = this.#profile(profileName, undefined, "You asked for", problems);
      if (profile) requests = this.#requests(profile, entries, problems);
      const schema = requests[0]?.provider.schema;
      if (profile && schema && !schema.existingHosts) {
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

  explain(machine: MachineSpec): Explanation {
    return this.#specs.explain(machine);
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
    return this.#loaded.renderer.text(template);
  }

  async #readMachines(kind: MachineFile, file: string): Promise<Table> {
    if (file.startsWith(GIVEN_MAP)) return this.#givenMap(file);
    const { main, renderer, dir } = this.#loaded;
    const definitions = definitionsOf(this.#loaded);
    const where = { dir, opts: main.opts, renderer, overlay: optsOf(main.sdb.fill(definitions)) };
    const { root, source, environment, optsRead } = await readTemplateFile(kind, file, where);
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
    const map = this.#loaded.maps[file.slice(GIVEN_MAP.length)];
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
    const { main, providers, warn } = this.#loaded;
    const schemas = new Set(providers.all.flatMap(({ schema }) => schema?.settings ?? []));
    warnOfUnknownMainKeys(
      main,
      [...schemas].flatMap(({ shape }) => Object.keys(shape)),
      warn,
    );
  }

  /** `profiles` cannot wait for etcd, and a query must look in every profile's location. */
  #fetchLocations(): Promise<void> {
    const { profiles, main } = this.#loaded;
    const locations = profiles.all.flatMap(({ settings }) => nodeAt(settings, "location") ?? []);
    return main.sdb.fetch(locations, main.opts);
  }

  #saltify(): Promise<Provider> {
    this.#bareSaltify ??= Providers.bare(this.#loaded.findDriver);
    return this.#bareSaltify;
  }

  #entries(names: string[], extra: Mapping): MapEntry[] {
    const origin = { at: undefined, layer: "map" } as const;
    const overrides = respell(tableOf(extra, origin), this.#loaded.warn);
    return names.map((name) => ({ key: scalar(name, origin), name, overrides }));
  }

  #profile(name: string, at: Position | undefined, user: string, problems: Problems): Profile | undefined {
    const found = this.#loaded.profiles.find(name, at, user);
    problems.addAll("code" in found ? [found] : found.errors);
    if ("code" in found || found.errors.length > 0) return undefined;
    found.warnings.forEach(problems.warn);
    return found;
  }

  #requests(profile: Profile, entries: MapEntry[], problems: Problems): Request[] {
    const { profiles } = this.#loaded;
    const usual = profiles.providerOf(profile) ?? lacksProvider(profile);
    return entries.flatMap((entry) => {
      const provider = profiles.providerOf({ label: `"${entry.name}"`, settings: entry.overrides }) ?? usual;
      if (!("code" in provider)) return requestFor(entry, provider, profile);
      problems.add(provider);
      return [];
    });
  }

  async #machines(requests: Request[], problems: Problems): Promise<MachineSpec[]> {
    await this.#specs.fetch(
      requests.flatMap(({ provider, profile, own }) => [provider.settings, profile?.settings ?? own, own]),
    );
    return this.#specs.machines(requests, problems);
  }

  #finish(machines: MachineSpec[], requests: Request[], problems: Problems): MachineSpec[] {
    if (!this.#toldOfUnused) warnOfUnused(this.#loaded, requests, problems);
    this.#toldOfUnused = true;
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
