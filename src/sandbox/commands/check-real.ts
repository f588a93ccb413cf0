import { parseArgs } from "node:util";
import { requireNamedMaster } from "../confine.js";
import { isMasterless, loadOptions } from "../options.js";

/** `check-real COMMAND [ARG...]`: fails if that command of real Salt would leave its sandbox host. */
export async function checkRealCommand([name = "", ...args]: string[]): Promise<void> {
  const { values } = parseArgs({ args, strict: false, options: { "config-dir": { type: "string", short: "c" } } });
  const configDir = values["config-dir"]?.toString();
  const isMinion = name === "salt-minion" || name === "salt-call";
  if (!isMinion) loadOptions("master", configDir, "real");
  if (!isMinion && name !== "salt-syndic") return;
  const minion = loadOptions("minion", configDir, "real");
  if (isMinion && !values.local && !isMasterless(minion)) requireNamedMaster(minion.master, minion.config_dir);
}
