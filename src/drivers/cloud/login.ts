import type { MachineSpec } from "../../config/config.js";

/** With nothing to run on it, a machine needs no key and no address that we can reach. */
export function needsLogin({ settings }: MachineSpec): boolean {
  return settings.deploy || settings.inline_script.length > 0 || settings.post_deploy.length > 0;
}
