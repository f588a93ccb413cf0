import type { HostContext } from "./context.js";
import { watchForStart } from "./restart.js";
import { pinnedConfig } from "./upload.js";
import { masterVersions } from "./versions.js";

/**
 * Asks the masters what a deploy will need of them, and connects to their event buses, while the machine boots or the
 * login is made. They remember their answers. A failure is thrown by the step that asks again.
 */
export function prepareDeploy(context: HostContext): void {
  const { spec, ownMaster, masters } = context;
  if (ownMaster && masters.includes(ownMaster)) return;
  const listening = watchForStart(context).then((watches) => {
    for (const watch of watches) watch.close();
  });
  const versions = spec.settings.verify === "none" ? undefined : masterVersions(context);
  void Promise.allSettled([listening, pinnedConfig(context), versions]);
}
