import { codeOf, SalternError } from "../common/errors.js";
import { seconds, sleep } from "../common/wait.js";
import type { Master, MinionWatch } from "../master/master.js";
import type { HostContext } from "./context.js";
import { activeMasters, linkFault, whyNotSignedIn } from "./master-links.js";
import { type Expected, fault, fileFault, notConfigured, notEnabled, notRunning, restarting } from "./minion-faults.js";
import { answersPing } from "./ping.js";
import type { HostState, MinionProcess } from "./platform/host-state.js";
import { platformOf } from "./platform/index.js";

/** With no ping to span, the daemon must keep its pid for this long. */
const STEADY_MS = 3000;
/** How long a daemon may take to show itself after the script. */
const START_MS = 30_000;
/** A ping that is sent before the minion listens is lost, so a connected minion gets this long to say that it does. */
const START_EVENT_MS = 2000;
const FIRST_PING_MS = 5000;
/** Each probe slows a minion that is slow to start, and its start event ends the pause anyway. */
const PAUSE_MS = { listening: { first: 1000, longest: 5000 }, deaf: { first: 100, longest: 2000 } };
const MOST_RESTARTS = 3;

/** Of a minion that was started just now. */
export interface Started {
  /** The size of its log before that. */
  logFrom: number;
  watches: MinionWatch[];
}

export interface Trial extends Expected {
  timeoutMs: number;
  started?: Started;
  /** What the host showed a moment ago, which saves the first probe. */
  probed?: HostState;
}

function processOf({ pids, servicePid }: HostState): MinionProcess {
  return { pid: pids.minion, servicePid };
}

/** Before its pid file is written, and once that is lost, a minion is known by its service's process. */
function isSame(one: MinionProcess, other: MinionProcess): boolean {
  const byService = one.pid === one.servicePid || other.pid === other.servicePid;
  return one.pid === other.pid || (byService && one.servicePid !== undefined && one.servicePid === other.servicePid);
}

/** The masters that get no answer, if more than may be: all that the minion serves at once must have one. */
export async function silentMasters(context: HostContext, active: number, timeoutMs: number): Promise<Master[]> {
  const { masters, minionId, signal } = context;
  const needed = Math.min(active, masters.length);
  if (needed <= 1) return (await answersPing(context, timeoutMs)) ? [] : masters;
  const answers = await Promise.all(masters.map((master) => master.ping(minionId, { timeoutMs, signal })));
  return answers.filter(Boolean).length >= needed ? [] : masters.filter((_, index) => !answers[index]);
}

/** Watches one minion until it has proved itself, or has shown that it will not. */
class Verification {
  readonly #context: HostContext;
  readonly #trial: Trial;
  readonly #begin = performance.now();
  #startEvent: Promise<void> | undefined;
  #justStarted = false;
  /** The host when its minion was last seen running. */
  #seen: HostState | undefined;
  #lastAlive = this.#begin;
  #restarts = 0;
  #pings = 0;

  constructor(context: HostContext, trial: Trial) {
    this.#context = context;
    this.#trial = trial;
    const watches = trial.started?.watches ?? [];
    if (watches.length === 0) return;
    this.#startEvent = Promise.race(watches.map((watch) => watch.started)).then(() => {
      this.#startEvent = undefined;
      this.#justStarted = true;
    });
  }

  async run(): Promise<void> {
    const pauses = () => PAUSE_MS[this.#startEvent ? "listening" : "deaf"];
    for (let pause = pauses().first; ; pause = Math.min(pause * 1.5, pauses().longest)) {
      const lack = await this.#attempt().catch((error) => {
        if (codeOf(error) === "ssh-connection-lost") return error;
        throw error;
      });
      if (!lack) return;
      const left = this.#begin + this.#trial.timeoutMs - performance.now();
      if (left <= 0) throw await this.#causeOf(lack);
      if (!this.#justStarted) await this.#pause(Math.min(pause, left));
    }
  }

  /** Gives what is still lacking, and throws what is final. The minion must be the same process all through. */
  async #attempt(): Promise<Error | undefined> {
    const pinging = this.#trial.level === "ping";
    // The start event says that it listens. If its pid is known by then, the ping need not wait for the probe.
    const atOnce = pinging && this.#justStarted && this.#seen !== undefined;
    this.#justStarted = false;
    const probing = atOnce ? this.#probe() : await this.#probe();
    if (probing instanceof Error) return probing;
    const seen = this.#seen as HostState;
    const [first, silent] = await Promise.all([
      probing,
      pinging ? this.#ping(seen) : sleep(STEADY_MS, this.#context.signal).then((): Master[] => []),
    ]);
    const answered = pinging && silent.length === 0 && !(first instanceof Error);
    if (answered && isSame(await platformOf(this.#context).minionProcess(), processOf(seen))) return undefined;
    const second = await this.#probe();
    if (second instanceof Error) return second;
    if (!isSame(processOf(second), processOf(seen))) return restarting(second);
    if (silent.length === 0) return undefined;
    const whose = this.#context.masters.length > 1 ? ` from ${silent.map(({ label }) => label).join(" or ")}` : "";
    const message = `The minion is connected, but did not answer test.ping${whose} in ${seconds(this.#trial.timeoutMs)}.`;
    const fix = "Check that minion.master names the master that master_access reaches, or raise verify_timeout.";
    return fault(second, "no-ping", message, fix);
  }

  /** The host's state if its minion runs and is connected, and otherwise what it lacks. Throws what is final. */
  async #probe(): Promise<HostState | Error> {
    const [trial, seen] = [this.#trial, this.#seen];
    const fresh = !seen && trial.probed?.pids.minion ? trial.probed : undefined;
    const state = fresh ?? (await platformOf(this.#context).probe({ logFrom: trial.started?.logFrom ?? 0 }));
    this.#context.saltVersion = state.saltVersion ?? this.#context.saltVersion;
    const wrong = fileFault(state, trial);
    if (wrong) throw wrong;
    if (state.pids.minion === undefined) {
      const absent = this.#restarts > 0 ? restarting(state) : notRunning(state, seen !== undefined, trial);
      if (trial.started && performance.now() - this.#lastAlive < START_MS) return absent;
      throw absent;
    }
    if (seen && !isSame(processOf(state), processOf(seen)) && ++this.#restarts >= MOST_RESTARTS)
      throw restarting(state);
    const disabled = notEnabled(this.#context.spec, state, "minion");
    if (disabled) throw disabled;
    this.#seen = state;
    this.#lastAlive = performance.now();
    const lack = notConfigured(state, trial) ?? linkFault(state, trial);
    return lack && this.#restarts > 1 ? restarting(state) : (lack ?? state);
  }

  async #ping({ config }: HostState): Promise<Master[]> {
    if (this.#startEvent) await this.#pause(START_EVENT_MS);
    this.#startEvent = undefined;
    const left = this.#begin + this.#trial.timeoutMs - performance.now();
    const timeoutMs = Math.max(1000, Math.min(FIRST_PING_MS * 2 ** this.#pings++, left));
    return silentMasters(this.#context, activeMasters(config), timeoutMs);
  }

  /** Ends early at the minion's start event. */
  async #pause(ms: number): Promise<void> {
    const done = new AbortController();
    const slept = sleep(ms, AbortSignal.any([this.#context.signal, done.signal]));
    await Promise.race([slept, this.#startEvent ?? slept]).finally(() => done.abort());
  }

  async #causeOf(lack: Error): Promise<Error> {
    if (!(lack instanceof SalternError) || lack.code !== "minion-not-signed-in" || !this.#seen) return lack;
    // A minion cannot reach a master that is down, and is not to blame. This throws if that is how it is.
    if (this.#trial.level === "ping") await silentMasters(this.#context, activeMasters(this.#seen.config), 1000);
    return whyNotSignedIn(this.#context, this.#seen, lack);
  }
}

export function verifyMinion(context: HostContext, trial: Trial): Promise<void> {
  return new Verification(context, trial).run();
}
