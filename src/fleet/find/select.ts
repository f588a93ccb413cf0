import { ConfigError } from "../../common/errors.js";
import type { Config, MachineSpec } from "../../config/config.js";
import type { Selection } from "../api.js";
import { pick } from "./targets.js";

export function matchesProvider({ alias, driver }: { alias: string; driver: string }, selector: string): boolean {
  return [alias, driver, `${alias}:${driver}`].includes(selector);
}

export function isFromFile({ map, roster }: Selection): boolean {
  return (map ?? roster) !== undefined;
}

/** Every machine of the map, roster or profile. */
export async function readSpecs(config: Config, selection: Selection): Promise<MachineSpec[]> {
  const { map, roster, profile, provider, settings, names = [] } = selection;
  if (map !== undefined) return config.fromMap(map);
  if (roster !== undefined) return config.fromRoster(roster, profile);
  if (profile !== undefined && names.length > 0) return config.fromProfile(profile, [...new Set(names)], settings);
  if (provider !== undefined && settings !== undefined) {
    const [under] = (await config.providers(provider)).usable;
    if (under) return Promise.all([...new Set(names)].map((name) => config.withoutProfile(name, under, settings)));
  }
  const fix = "Give a profile and names, a map or a roster.";
  throw new ConfigError({ code: "no-machines", message: "No machine was named.", fix });
}

export function chooseSpecs(all: MachineSpec[], selection: Selection): MachineSpec[] {
  const { names, exclude, provider } = selection;
  const picked = pick(all, { names: isFromFile(selection) ? names : [], exclude });
  const chosen = provider === undefined ? picked : picked.filter((spec) => matchesProvider(spec.provider, provider));
  if (chosen.length > 0 || picked.length === 0) return chosen;
  const used = [...new Set(picked.map((spec) => spec.provider.alias))].join(", ");
  const message = `None of these machines is under the provider "${provider}".`;
  throw new ConfigError({ code: "no-match", message, fix: `They are under ${used}.` });
}
