import { ConfigError } from "../common/errors.js";
import type { Problem } from "../common/problem.js";
import { loadConfig } from "../config/load.js";
import type { DriverDefinition } from "../drivers/driver.js";
import { BUILT_IN, findDriver } from "../drivers/registry.js";
import type { ContractSubject } from "./contract.js";

export interface ProfileOptions {
  configDir: string;
  profile: string;
  warn?(problem: Problem): void;
}

/** The driver and the settings of a profile in a configuration folder, with its secrets, for `driverContract`. */
export async function subjectFromProfile({
  configDir,
  profile,
  warn = () => {},
}: ProfileOptions): Promise<ContractSubject> {
  const { signal } = new AbortController();
  const config = await loadConfig({ configDir, findDriver, builtInDrivers: BUILT_IN, warn, signal });
  const [spec] = await config.fromProfile(profile, ["contract"]);
  const definition = spec && ((await findDriver(spec.provider.driverSource, config.dir)) as DriverDefinition);
  if (spec && definition && !definition.existingHosts) return { definition, settings: spec.settings };
  throw new ConfigError({
    code: "bad-argument",
    message: `Profile "${profile}" makes no machines: its hosts exist already.`,
    fix: "Name a profile of a cloud.",
  });
}
