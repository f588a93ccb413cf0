import { codeOf, messageOf, SalternError } from "../common/errors.js";
import { tailOf } from "../common/lines.js";
import { waitFor } from "../common/wait.js";
import type { VerifyLevel } from "../config/settings.js";
import type { Master } from "../master/master.js";
import type { HostContext } from "./context.js";
import { isSyndic } from "./intent.js";
import { layoutOf } from "./layout.js";
import { fault, notEnabled, notInstalled } from "./minion-faults.js";
import { platformOf } from "./platform/index.js";
import { probe } from "./probe.js";
import { type Trial, verifyMinion } from "./verify-minion.js";

const LOCAL_CALL_S = 120;

/** What was proved: a level, or `master` for a machine that has no minion. */
export type Proof = VerifyLevel | "master";

export type Demand = Pick<Trial, "publicKey" | "started" | "probed"> & { level: VerifyLevel; timeoutMs?: number };

/** Whether the master could not be asked, which says nothing about the minion. */
export function isNoVerdict(error: unknown): boolean {
  return codeOf(error) === "master-unreachable" || codeOf(error) === "master-denied";
}

/** A masterless minion needs no daemon, but one that it has must not be failing. */
async function verifyLocal(context: HostContext): Promise<void> {
  const words = ["--local", "--out=json", "-l", "quiet", "test.ping"];
  const [answer, state] = await Promise.all([
    platformOf(context).saltCall(words, { subject: "salt-call --local", timeout: LOCAL_CALL_S }),
    probe(context),
  ]);
  if (answer?.code !== 0 || !/"local":\s*true/.test(answer.stdout)) {
    throw (
      notInstalled(state, "salt-call", context.scriptRan) ??
      new SalternError(
        "salt-call-failed",
        `salt-call --local test.ping did not return true (exit code ${answer?.code}).`,
        {
          output: tailOf(`${answer?.stdout}\n${answer?.stderr}`),
          fix: "Run it on the host with -l debug.",
        },
      )
    );
  }
  context.saltVersion = state.saltVersion ?? context.saltVersion;
  if (state.journal === undefined || state.pids.minion || state.disabled.includes("minion")) return;
  const fix = "Mend what its journal says, or disable the service: a masterless minion works without it.";
  throw fault(state, "minion-died", "salt-call works, but the salt-minion service has failed.", fix);
}

async function verifyMaster(context: HostContext, master: Master, timeoutMs: number): Promise<void> {
  const { spec, signal } = context;
  let daemon: "master" | "syndic" = "master";
  let why = "";
  const works = async (): Promise<boolean> => {
    const state = await probe(context);
    const missing = state.pids.master ? undefined : notInstalled(state, "salt-master", context.scriptRan);
    if (missing) throw missing;
    daemon = state.pids.master && isSyndic(spec) && !state.pids.syndic ? "syndic" : "master";
    why = "is not running";
    if (!state.pids[daemon]) return false;
    const disabled = notEnabled(spec, state, "master") ?? notEnabled(spec, state, "syndic");
    if (disabled) throw disabled;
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
      throw new SalternError(`${daemon}-not-running`, `The machine's salt-${daemon} ${why}.`, {
        output: tailOf(await platformOf(context).logTail(daemon)),
        fix: "Check that the script installs and starts it, and check the `master` settings.",
      });
    },
  );
}

async function prove(context: HostContext, demand: Demand): Promise<Proof> {
  const { spec, minionId, masters, ownMaster, scriptRan } = context;
  const { level, timeoutMs = spec.settings.verify_timeout * 1000 } = demand;
  if (level === "none") return level;
  if (ownMaster) await verifyMaster(context, ownMaster, timeoutMs);
  if (!spec.settings.make_minion) return "master";
  const expected = { minionId, scriptRan, pinged: masters.length, configDir: layoutOf(spec).configDir };
  await (level === "local"
    ? verifyLocal(context)
    : verifyMinion(context, { ...demand, ...expected, level, timeoutMs }));
  return level;
}

/** Proves what `level` demands, of the host's master too if it runs one, or throws the cause. Closes the watches. */
export function verifyHost(context: HostContext, demand: Demand): Promise<Proof> {
  return prove(context, demand).finally(() => {
    for (const watch of demand.started?.watches ?? []) watch.close();
  });
}
