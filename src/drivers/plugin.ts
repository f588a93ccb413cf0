import module from "node:module";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { ConfigError, codeOf, messageOf } from "../common/errors.js";
import { expandHome, packageFile, readIfPresent } from "../common/files.js";
import type { Driver, DriverDefinition } from "./driver.js";

const PATH = /^(\.{0,2}|~)\//;
const PACKAGE_SUFFIX = /^[\w.-]+$/;
const MEMBERS = {
  account: ["string", "function"],
  check: ["function"],
  list: ["function"],
  create: ["function"],
  access: ["function"],
  destroy: ["function"],
  catalog: ["function"],
  actions: ["object"],
  functions: ["object"],
} satisfies Partial<Record<keyof Driver, string[]>>;

/** `import.meta.resolve`, which Node 20 cannot be told to start from another folder. */
async function resolveFrom(folder: string, specifier: string): Promise<string> {
  const { moduleResolve } = await import("import-meta-resolve");
  return moduleResolve(specifier, pathToFileURL(join(resolve(folder), "_")), new Set(["node", "import"])).href;
}

/** A module's file, or the entry of the package in that folder. */
async function locatePath(path: string): Promise<string> {
  const manifest = await readIfPresent(join(path, "package.json")).catch((error) => {
    if (codeOf(error) !== "ENOTDIR") throw error;
  });
  if (!manifest) return pathToFileURL(path).href;
  const { name, exports, main = "index.js" } = JSON.parse(manifest);
  return exports ? resolveFrom(path, name) : pathToFileURL(join(path, main)).href;
}

async function locatePackage(name: string, configDir: string): Promise<string | undefined> {
  for (const folder of [configDir, process.cwd(), packageFile()]) {
    try {
      return await resolveFrom(folder, name);
    } catch (error) {
      // A package that lacks its own entry file fails with the same code.
      if (!messageOf(error).startsWith(`Cannot find package '${name}'`)) throw error;
    }
  }
  return undefined;
}

function badPlugin(name: string, fault: string, fix = "Correct its path, or reinstall the plug-in."): ConfigError {
  const message = `The driver "${name}" could not be loaded: ${fault.replace(/\.$/, "")}.`;
  return new ConfigError({ code: "bad-plugin", message, fix });
}

/** A member that is missing is found when the driver is opened, rather than halfway through a create. */
function checked(source: string, definition: DriverDefinition): DriverDefinition {
  const { name, settings } = definition;
  async function open(...args: Parameters<DriverDefinition["open"]>): Promise<Driver> {
    const driver = await definition.open(...args);
    const lacking = Object.entries(MEMBERS).filter(
      ([key, types]) => !types.includes(typeof driver?.[key as keyof Driver]),
    );
    if (lacking.length === 0) return driver;
    throw badPlugin(source, `what its \`open\` gives lacks ${lacking.map(([key]) => key).join(", ")}`);
  }
  return { name, settings, open };
}

let kitOffered = false;

/** A plug-in's `import "saltern/driver-kit"` gets the running saltern's, wherever the two are installed. */
function offerKit(): void {
  if (kitOffered) return;
  kitOffered = true;
  const kit = JSON.stringify(pathToFileURL(packageFile("dist", "driver-kit.js")).href);
  const hook = `export const resolve = (name, context, next) => next(name === "saltern/driver-kit" ? ${kit} : name, context);`;
  module.register(`data:text/javascript,${encodeURIComponent(hook)}`);
}

async function importDefinition(name: string, configDir: string): Promise<DriverDefinition | undefined> {
  try {
    const url = await (PATH.test(name)
      ? locatePath(resolve(configDir, expandHome(name)))
      : locatePackage(`saltern-driver-${name}`, configDir));
    if (!url) return undefined;
    offerKit();
    const exported = (await import(url)).default;
    // TypeScript's CommonJS output nests the default export.
    const definition = exported?.__esModule ? exported.default : exported;
    if (typeof definition?.name !== "string" || !definition.settings?.shape || typeof definition.open !== "function") {
      throw new Error("its default export is not a driver definition with `name`, `settings` and `open`");
    }
    if (!definition.settings._zod) throw new Error("its `settings` must be made with zod 4");
    return definition;
  } catch (error) {
    throw badPlugin(name, messageOf(error));
  }
}

/** `undefined` if no such package is installed. One that is there and does not load is an error. */
export async function loadPlugin(name: string, configDir: string): Promise<DriverDefinition | undefined> {
  if (!PATH.test(name) && !PACKAGE_SUFFIX.test(name)) return undefined;
  const definition = await importDefinition(name, configDir);
  if (definition?.existingHosts) {
    const fix = "Use the saltify driver for hosts that exist, or have the plug-in lend them out in `create`.";
    throw badPlugin(name, "it sets `existingHosts`, which only saltify may", fix);
  }
  return definition && checked(name, definition);
}
