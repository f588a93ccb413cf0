import type { Position } from "../common/problem.js";
import type { DriverSchema, Explanation, MachineSpec, ProviderSpec, Sourced } from "./config.js";
import { explainSettings, writtenData } from "./explain.js";
import type { MainOptions } from "./main-options.js";
import { MergeBudget } from "./merge-budget.js";
import type { Problems } from "./problems.js";
import type { Profile } from "./profiles.js";
import type { Provider } from "./providers.js";
import { registerSecretsIn } from "./secret-names.js";
import { machineSettings } from "./settings.js";
import { type Owner, SettingsReader } from "./settings-reader.js";
import { type Entry, isEmpty, merge, nodeAt, positionIn, remember, type Table, textAt, without } from "./tree.js";

/** A machine that was asked for, with the layers that make it. */
export interface Request {
  name: string;
  entry: string;
  at: Position | undefined;
  provider: Provider;
  profile: Profile | undefined;
  /** The map's layer. */
  own: Table;
}

/** Under a symbol, so that a copy of a spec can still be explained. */
const TYPED = Symbol("typed settings");
type Explainable = MachineSpec & { [TYPED](): Entry[] };

export function explain(machine: MachineSpec): Explanation {
  const { provider, profile = null } = machine;
  const explained = explainSettings((machine as Explainable)[TYPED]());
  return { driver: provider.driver, provider: provider.alias, profile, ...explained };
}

/** Merges the layers and checks the result. What `Sdb.fetch` has not asked etcd for stays unresolved. */
export class Specs {
  readonly #main: MainOptions;
  readonly #readers = new Map<DriverSchema, SettingsReader>();
  readonly #providers = new Map<Provider, ProviderSpec>();
  readonly #stacks = new Map<Provider, Map<Profile | undefined, Table>>();

  constructor(main: MainOptions) {
    this.#main = main;
  }

  /** `undefined` if the provider is unusable. */
  provider(provider: Provider, problems: Problems): ProviderSpec | undefined {
    const { name, driver, driverSource, schema } = provider;
    provider.warnings.forEach(problems.warn);
    problems.addAll(provider.errors);
    if (!schema || provider.errors.length > 0) return undefined;
    // Only a machine is refused for win_installer: its provider can still be queried.
    const merged = without(merge(this.#stack(provider, undefined), this.#main.highest), "win_installer");
    const sourced = this.#check(schema, merged, { label: provider.label, at: provider.key.at }, problems);
    return remember(this.#providers, provider, () => ({ ...sourced, alias: name, driver, driverSource }));
  }

  /** A machine whose provider is unusable is left out, with the reason in `problems`. */
  machines(requests: Request[], problems: Problems): MachineSpec[] {
    const budget = new MergeBudget();
    for (const { provider, profile, own, at } of requests) budget.spend(at, this.#stack(provider, profile), own);
    const providers = new Map<Provider, ProviderSpec | null>();
    return requests.flatMap((request) => {
      const provider = remember(providers, request.provider, () => this.provider(request.provider, problems) ?? null);
      const { schema } = request.provider;
      return provider && schema ? this.#machine(request, provider, schema, problems) : [];
    });
  }

  /** The `location` that a machine of this profile gets, with no check. */
  locationOf(provider: Provider, profile: Profile): string | undefined {
    const location = textAt(merge(this.#stack(provider, profile), this.#main.highest), "location");
    return location?.startsWith("sdb://") ? undefined : location;
  }

  #machine(request: Request, provider: ProviderSpec, schema: DriverSchema, problems: Problems): Explainable {
    const { name, entry, own } = request;
    const profile = request.profile?.name;
    registerSecretsIn(own);
    const stack = this.#stack(request.provider, request.profile);
    const merged = merge(merge(stack, this.#main.sdb.fill(own)), this.#main.highest);
    const { label, key } = request.provider;
    const sourced = this.#check(schema, merged, { label, at: key.at }, problems, request.at ?? request.profile?.key.at);
    const reader = this.#reader(schema);
    return {
      settings: sourced.settings,
      positionOf: (...path) => (path[0] === "name" ? request.at : sourced.positionOf(...path)),
      layerOf: sourced.layerOf,
      name,
      entry,
      profile,
      provider,
      requires: [],
      get written() {
        const { alias, driver } = provider;
        return {
          ...writtenData(reader.typed(merged)),
          name,
          profile: profile ?? null,
          driver,
          provider: `${alias}:${driver}`,
        };
      },
      [TYPED]: () => reader.typed(merged).filter((setting) => reader.applies(setting)),
    };
  }

  #check(schema: DriverSchema, merged: Table, owner: Owner, problems: Problems, at = owner.at): Sourced {
    return {
      settings: this.#reader(schema).read(merged, owner, problems) as Sourced["settings"],
      positionOf: (...path) => (path.length > 0 && nodeAt(merged, ...path.slice(0, 1)) ? positionIn(merged, path) : at),
      layerOf(...path) {
        const node = nodeAt(merged, ...path);
        return isEmpty(node) ? undefined : node?.layer;
      },
    };
  }

  #reader(schema: DriverSchema): SettingsReader {
    const { dir, templateKeys } = this.#main;
    const schemas = [machineSettings, schema.settings];
    return remember(this.#readers, schema, () => new SettingsReader(schemas, dir, templateKeys));
  }

  /** main < provider < profile. */
  #stack(provider: Provider, profile: Profile | undefined): Table {
    const { sdb, lowest } = this.#main;
    const stacks = remember(this.#stacks, provider, () => new Map<Profile | undefined, Table>());
    return remember(stacks, profile, () => {
      if (!profile) return merge(sdb.fill(lowest), sdb.fill(provider.settings));
      return merge(this.#stack(provider, undefined), sdb.fill(without(profile.settings, "provider")));
    });
  }
}
