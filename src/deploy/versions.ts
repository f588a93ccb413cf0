import { messageOf } from "../common/errors.js";
import type { HostContext } from "./context.js";
import { ask } from "./shell.js";

function isNewer(version: string, than: string): boolean {
  return version.localeCompare(than, "en", { numeric: true }) > 0;
}

/** Salt supports no minion that is newer than its master. Never rejects: this is advice, and no part of the proof. */
export async function warnIfNewer(site: HostContext): Promise<void> {
  const { spec, masters, report, signal } = site;
  try {
    const [{ stdout }, ...versions] = await Promise.all([
      // With its keep-alive process, Salt 3006 takes five seconds to end.
      ask(site, "asking Salt's version", "salt-minion --version --disable-keepalive"),
      ...masters.map(async (master) => (await master.check({ running: false }, signal)).version(signal)),
    ]);
    const own = /^salt-minion (\d+(\.\d+)*)/m.exec(stdout)?.[1];
    for (const [index, version] of versions.entries()) {
      if (!own || !version || !isNewer(own, version)) continue;
      const message = `The minion has Salt ${own}, which is newer than the ${version} of ${masters[index]?.label}.`;
      const fix = `Upgrade the master, or pin the minion with script_args: stable ${version}`;
      report({ type: "warning", machine: spec.name, problem: { code: "minion-newer-than-master", message, fix } });
    }
  } catch (error) {
    const message = `Salt's versions could not be compared: ${messageOf(error)}`;
    report({ type: "log", level: "info", machine: spec.name, message });
  }
}
