import { createRequire } from "node:module";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { ConfigError, codeOf, messageOf } from "../common/errors.js";
import { expandHome, packageFile } from "../common/files.js";
import type { DriverDefinition } from "./driver.js";

function locate(name: string, configDir: string): string | undefined {
  if (/^[./~]/.test(name)) return resolve(configDir, expandHome(name));
  for (const from of [configDir, process.cwd(), packageFile()]) {
    try {
      return createRequire(join(resolve(from), "_")).resolve(`saltern-driver-${name}`);
    } catch (error) {
      if (codeOf(error) !== "MODULE_NOT_FOUND") throw error;
    }
  }
  return undefined;
}

/** `undefined` if no such package is installed. One that is there and does not load is an error. */
export async function loadPlugin(name: string, configDir: string): Promise<DriverDefinition | undefined> {
  try {
    const file = locate(name, configDir);
    if (!file) return undefined;
    const definition = (await import(pathToFileURL(file).href)).default;
    if (typeof definition?.name === "string" && definition.settings?.shape && typeof definition.open === "function") {
      return definition;
    }
    throw new Error("its default export is not a driver definition with `name`, `settings` and `open`");
  } catch (error) {
    throw new ConfigError({
      code: "bad-plugin",
      message: `The driver "${name}" could not be loaded: ${messageOf(error)}.`,
      fix: "Correct or reinstall the plug-in.",
    });
  }
}
