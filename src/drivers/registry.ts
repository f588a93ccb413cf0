import { driverName } from "../config/vocabulary.js";
import type { DriverDefinition } from "./driver.js";
import { loadPlugin } from "./plugin.js";

const BUILT_IN = new Map<string, () => Promise<{ default: unknown }>>([
  ["ec2", () => import("./ec2/index.js")],
  ["digitalocean", () => import("./digitalocean/index.js")],
  ["saltify", () => import("./saltify/index.js")],
  ["sandbox", () => import("./sandbox/index.js")],
]);

/** A built-in driver, else the plug-in of that name or path, else `undefined`. */
export async function findDriver(name: string, configDir: string): Promise<DriverDefinition | undefined> {
  const builtIn = BUILT_IN.get(driverName(name));
  return builtIn ? ((await builtIn()).default as DriverDefinition) : loadPlugin(name, configDir);
}
