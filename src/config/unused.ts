import { ConfigError } from "../common/errors.js";
import type { Problem } from "../common/problem.js";
import type { MainOptions } from "./main-options.js";
import { Problems } from "./problems.js";
import type { Profiles } from "./profiles.js";
import { type Request, Specs } from "./specs.js";
import { table } from "./tree.js";

/** These say nothing of the files: another run may have the driver, or the environment, that they need. */
const ONLY_WHEN_USED = /^unknown-driver$|^unsupported-setting$|sdb-(?:value|driver)$/;

/** Warns of the errors in the providers and profiles that `used` leaves out. It asks etcd for nothing. */
export function warnOfUnused(main: MainOptions, profiles: Profiles, used: Request[], told: Problems): void {
  const inUse = new Set(used.flatMap(({ provider, profile }) => [provider, profile]));
  const specs = new Specs(main);
  const found = new Problems(() => {});
  const requests: Request[] = [];
  try {
    for (const provider of profiles.providers.all) if (!inUse.has(provider)) specs.provider(provider, found);
    for (const profile of profiles.all.filter((one) => !inUse.has(one))) {
      const provider = profiles.providerOf(profile);
      found.addAll(profile.errors);
      if (!provider || profile.errors.length > 0) continue;
      const { name, key } = profile;
      if ("code" in provider) found.add(provider);
      else requests.push({ name, entry: name, at: key.at, provider, profile, own: table([], key) });
    }
    specs.machines(requests, found);
  } catch (error) {
    // The check stops at so many problems, and those that it found by then are enough to tell.
    if (!(error instanceof ConfigError)) throw error;
  }
  const matters = (problem: Problem): boolean => !ONLY_WHEN_USED.test(problem.code) && !told.has(problem);
  found.errors.filter(matters).forEach(told.warn);
}
