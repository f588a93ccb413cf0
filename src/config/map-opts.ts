import type { Profiles } from "./profiles.js";
import type { Provider } from "./providers.js";
import { type Entry, merge, type Node, scalar, type Table, table, tableOf } from "./tree.js";

const ORIGIN = { at: undefined, layer: "main" } as const;
const entry = (name: string, value: Node): Entry => ({ key: scalar(name, ORIGIN), value });

/** `opts.profiles` and `opts.providers`, as salt-cloud shapes them for a map's template. */
export function definitionsOf(profiles: Profiles): Table {
  const all: Entry[] = [];
  const byProvider = new Map<Provider, Entry[]>(profiles.providers.all.map((provider) => [provider, []]));
  for (const profile of profiles.all) {
    const provider = profiles.providerOf(profile);
    if (!provider || "code" in provider) continue;
    const names = tableOf({ provider: `${provider.name}:${provider.driver}`, profile: profile.name }, ORIGIN);
    const defined = entry(profile.name, merge(profile.settings, names));
    all.push(defined);
    byProvider.get(provider)?.push(defined);
  }
  const byAlias = new Map<string, Entry[]>();
  for (const [{ name, driver, settings }, own] of byProvider) {
    const added = table([entry("driver", scalar(driver, ORIGIN)), entry("profiles", table(own, ORIGIN))], ORIGIN);
    byAlias.set(name, [...(byAlias.get(name) ?? []), entry(driver, merge(settings, added))]);
  }
  const aliases = [...byAlias].map(([alias, drivers]) => entry(alias, table(drivers, ORIGIN)));
  return table([entry("profiles", table(all, ORIGIN)), entry("providers", table(aliases, ORIGIN))], ORIGIN);
}
