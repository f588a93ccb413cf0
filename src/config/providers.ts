import { ConfigError } from "../common/errors.js";
import type { Position, Problem } from "../common/problem.js";
import type { DriverSchema, LoadOptions } from "./config.js";
import { type Definition, define, inherit, nameIn } from "./inheritance.js";
import { suggestion } from "./problems.js";
import { driverName } from "./salt-cloud-keys.js";
import { type Entry, nodeAt, remember, scalar, type Table, table, tableOf, textAt, without } from "./tree.js";

export interface Provider extends Definition {
  /** The driver's own name. Empty if the provider names none. */
  driver: string;
  driverSource: string;
  /** Absent if we lack the driver, which `errors` then says. */
  schema?: DriverSchema;
}

type Drivers = Pick<LoadOptions, "findDriver" | "builtInDrivers">;

/** The providers as they are defined, each with all that it extends and with its driver. */
export class Providers {
  readonly all: Provider[];
  readonly #byAlias = new Map<string, Provider[]>();
  readonly #dir: string;
  readonly #drivers: Drivers;
  readonly #schemas = new Map<string, Promise<DriverSchema | undefined>>();
  #bareSaltify: Promise<Provider> | undefined;

  private constructor(written: Table, dir: string, drivers: Drivers) {
    this.#dir = dir;
    this.#drivers = drivers;
    for (const entry of written.entries.values()) this.#byAlias.set(entry.key.text, providersIn(entry));
    this.all = [...this.#byAlias.values()].flat();
  }

  static async read(written: Table, dir: string, drivers: Drivers): Promise<Providers> {
    const providers = new Providers(written, dir, drivers);
    inherit(providers.all, ({ text, at }, child) => providers.find(text, at, `${child.label} extends`, child));
    for (const provider of providers.all) await providers.#attachDriver(provider);
    for (const siblings of providers.#byAlias.values()) refuseRepeats(siblings);
    return providers;
  }

  /** The saltify provider that needs no file. */
  bareSaltify(): Promise<Provider> {
    const origin = { at: undefined, layer: "provider" } as const;
    const provider = newProvider({ key: scalar("saltify", origin), value: tableOf({ driver: "saltify" }, origin) });
    this.#bareSaltify ??= this.#attachDriver(provider).then(() => provider);
    return this.#bareSaltify;
  }

  /** `reference` is `alias:driver`, or an alias for its first driver. `user` starts the message if there is none. */
  find(reference: string, at: Position | undefined, user: string, except?: Provider): Provider | Problem {
    const [alias = "", driver] = this.#byAlias.has(reference) ? [reference] : reference.split(/:(.*)/s);
    const siblings = this.#byAlias.get(alias) ?? [];
    const others = siblings.length > 1 ? siblings.filter((provider) => provider !== except) : siblings;
    const found = others.find((one) => !driver || hasDriver(one, driver)) ?? others.find((one) => !one.driverSource);
    if (found) return found;
    const known = siblings.length > 0 ? siblings.map((one) => `${alias}:${one.driver}`) : [...this.#byAlias.keys()];
    const fix = suggestion(reference, known, `add that provider to ${this.#dir}/cloud.providers.d`);
    return { code: "unknown-provider", at, message: `${user} provider "${reference}", which is not defined.`, fix };
  }

  /** Those that an alias, `alias:driver` or a driver's name stands for. Throws if there are none. */
  select(selector: string): Provider[] {
    const [alias, driver] = selector.split(/:(.*)/s);
    const found =
      this.#byAlias.get(selector) ??
      this.all.filter((one) => (driver ? one.name === alias && hasDriver(one, driver) : hasDriver(one, selector)));
    if (found.length > 0) return found;
    const fix = suggestion(selector, [...this.#byAlias.keys()], `add that provider to ${this.#dir}/cloud.providers.d`);
    throw new ConfigError({ code: "unknown-provider", message: `No provider matches "${selector}".`, fix });
  }

  async #attachDriver(provider: Provider): Promise<void> {
    const { findDriver, builtInDrivers: builtIn = [] } = this.#drivers;
    const { label, key, settings, errors } = provider;
    const name = nameIn(settings, "driver");
    provider.settings = without(settings, "driver");
    if (!name && errors.length === 0) {
      const fix = `Add \`driver:\` with one of ${builtIn.join(", ")}, or \`extends:\` with another provider.`;
      errors.push({ code: "missing-setting", at: key.at, message: `${label} has no driver.`, fix });
    }
    if (!name) return;
    if (!("kind" in name)) return void errors.push(name);
    const at = nodeAt(settings, "driver")?.at;
    provider.driverSource = name.text;
    provider.driver = driverName(name.text);
    try {
      provider.schema = await remember(this.#schemas, name.text, () => findDriver(name.text, this.#dir));
    } catch (error) {
      if (!(error instanceof ConfigError)) throw error;
      return void errors.push(...error.problems.map((problem) => ({ at, ...problem })));
    }
    if (provider.schema) provider.driver = provider.schema.name;
    else {
      const message = `${label} uses the driver "${name.text}", which saltern lacks.`;
      const fix = suggestion(name.text, builtIn, `install a plug-in named saltern-driver-${name.text}`);
      errors.push({ code: "unknown-driver", at, message, fix });
    }
  }
}

function hasDriver(provider: Provider, name: string): boolean {
  return provider.driver === driverName(name) || provider.driverSource === name;
}

function providersIn({ key, value }: Entry): Provider[] {
  const bodies = value.kind === "list" && value.items.length > 0 ? value.items : [value];
  return bodies.map((body) => newProvider({ key, value: body }));
}

function newProvider({ key, value }: Entry): Provider {
  const definition = define("Provider", key, value);
  const outdated = definition.settings.entries.get("provider");
  if (outdated) {
    const message = `${definition.label} names its driver with "provider", which salt-cloud no longer reads.`;
    definition.warnings.push({ code: "outdated-key", at: outdated.key.at, message, fix: "Write `driver` there." });
    const renamed = { key: scalar("driver", outdated.key), value: outdated.value };
    definition.settings = table([renamed, ...without(definition.settings, "provider").entries.values()], value);
  }
  const driverSource = textAt(definition.settings, "driver") ?? "";
  return { ...definition, driverSource, driver: driverName(driverSource) };
}

function refuseRepeats(siblings: Provider[]): void {
  const firsts = new Map<string, Provider>();
  for (const provider of siblings.filter(({ driver }) => driver)) {
    const first = remember(firsts, provider.driver, () => provider);
    if (first === provider) continue;
    const message = `${provider.label} has the driver ${provider.driver} twice.`;
    const problem = { code: "repeated-driver", at: provider.settings.at, message, fix: "Give each its own alias." };
    for (const { errors } of [first, provider]) errors.push(problem);
  }
}
