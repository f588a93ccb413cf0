import type { Config, LoadOptions } from "./config.js";
import { readConfigFiles, withAdditions } from "./config-files.js";
import { LoadedConfig } from "./loaded-config.js";
import { readMainOptions } from "./main-options.js";
import { Problems, warnOnce } from "./problems.js";
import { Profiles } from "./profiles.js";
import { Providers } from "./providers.js";
import { Renderer } from "./renderer.js";
import { registerSecretsIn } from "./secret-names.js";

/** Reads the configuration's files. Providers and profiles are checked when they are asked for. */
export async function loadConfig(options: LoadOptions): Promise<Config> {
  const problems = new Problems(warnOnce(options.warn));
  const files = withAdditions(readConfigFiles(options.configDir, problems), options.additions);
  problems.throwIfAny();
  const { dir, masterFile } = files;
  for (const written of [files.providers, files.profiles]) registerSecretsIn(written);
  const main = await readMainOptions(files, options, problems);
  problems.throwIfAny();

  const findDriver = (name: string) => options.findDriver(name, dir);
  const providers = await Providers.read(files.providers, dir, findDriver, options.builtInDrivers);
  const profiles = new Profiles(files.profiles, providers, dir);
  const { warn } = problems;
  const renderer = new Renderer({
    dir,
    opts: main.opts,
    mayAskSalt: main.run.salt_renderer,
    signal: options.signal,
    warn,
  });
  return new LoadedConfig({
    dir,
    masterFile,
    main,
    providers,
    profiles,
    renderer,
    maps: options.additions?.maps ?? {},
    findDriver,
    warn,
  });
}
