import { codeOf, messageOf, SalternError } from "../common/errors.js";
import { tailOf } from "../common/lines.js";
import { waitFor } from "../common/wait.js";
import type { VerifyLevel } from "../config/settings.js";
import type { Master } from "../master/master.js";
import { sh } from "../ssh/quote.js";
import type { HostContext } from "./context.js";
import { isSyndic } from "./intent.js";
import { notInstalled } from "./judge.js";
import { layoutOf } from "./layout.js";
import { probe } from "./probe.js";
import { ask } from "./shell.js";
import { type Trial, verifyMinion } from "./verify-minion.js";

/** What was proved: a level, or `master` for a machine that has no minion. */
export type Proof = VerifyLevel | "master";

export type Demand = Pick<Trial, "publicKey" | "started"> & { level: VerifyLevel; timeoutMs?: number };

/** Whether the master could not be asked, which says nothing about the minion. */
export function isNoVerdict(error: unknown): boolean {
  return codeOf(error) === "master-unreachable" || codeOf(error) === "master-denied";
}

async function verifyLocal(site: HostContext): Promise<void> {
  const script = sh`salt-call -c ${layoutOf(site.spec).configDir} --local --out=json -l quiet test.ping`;
  const { code, stdout, stderr } = await ask(site, "salt-call --local", script);
  if (code === 0 && /"local":\s*true/.test(stdout)) return;
  const state = await probe(site);
  throw (
    notInstalled(state, "salt-call", site.scriptRan) ??
    new SalternError("salt-call-failed", `salt-call --local test.ping did not return true (exit code ${code}).`, {
      output: tailOf(`${stdout}\n${stderr}`),
      fix: "Run it on the host with -l debug.",
    })
  );
}

async function verifyMaster(site: HostContext, master: Master, timeoutMs: number): Promise<void> {
  const { spec, signal } = site;
  let daemon: "master" | "syndic" = "master";
  let why = "";
  const works = async (): Promise<boolean> => {
    const state = await probe(site);
    const missing = state.pids.master ? undefined : notInstalled(state, "salt-master", site.scriptRan);
    if (missing) throw missing;
    daemon = state.pids.master && isSyndic(spec) && !state.pids.syndic ? "syndic" : "master";
    why = "is not running";
    if (!state.pids[daemon]) return false;
    try {
      await master.check({ running: true }, signal);
      return true;
    } catch (error) {
      if (!isNoVerdict(error)) throw error;
      why = `takes no commands (${messageOf(error)})`;
      return false;
    }
  };
  const timedOut = new Error("timed out");
  await waitFor("the new master", works, { timeoutMs, signal, intervalMs: 250, onTimeout: () => timedOut }).catch(
    async (error) => {
      if (error !== timedOut) throw error;
      const { stdout } = await ask(site, "reading the master's log", sh`tail -n 20 ${layoutOf(spec).logFile(daemon)}`);
      throw new SalternError(`${daemon}-not-running`, `The machine's salt-${daemon} ${why}.`, {
        output: tailOf(stdout),
        fix: "Check that the script installs and starts it, and check the `master` settings.",
      });
    },
  );
}

/** Proves what `level` demands, of the host's master too if it runs one, or throws the cause. */
export async function verifyHost(site: HostContext, demand: Demand): Promise<Proof> {
  const { spec, minionId, ownMaster, scriptRan } = site;
  const { level, timeoutMs = spec.settings.verify_timeout * 1000 } = demand;
  if (level === "none") return level;
  if (ownMaster) await verifyMaster(site, ownMaster, timeoutMs);
  if (!spec.settings.make_minion) return "master";
  if (level === "local") await verifyLocal(site);
  else
    await verifyMinion(site, { ...demand, level, timeoutMs, minionId, scriptRan, configDir: layoutOf(spec).configDir });
  return level;
}
