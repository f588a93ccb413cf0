import { codeOf } from "../common/errors.js";
import { seconds, sleep } from "../common/wait.js";
import type { MinionWatch } from "../master/master.js";
import type { HostContext } from "./context.js";
import { type Expected, fault, judgeFiles, judgeLink, notRunning, restarting } from "./judge.js";
import { answersPing } from "./ping.js";
import { type HostState, minionPid, probe } from "./probe.js";

/** With no ping to span, the daemon must keep its pid for this long. */
const STEADY_MS = 3000;
/** How long a daemon may take to show itself after the script. */
const START_MS = 30_000;
/** A ping that is sent before the minion listens is lost, so a connected minion gets this long to say that it does. */
const START_EVENT_MS = 2000;
const FIRST_PING_MS = 5000;
/** Each look slows a minion that is slow to start, and its start event ends the pause anyway. */
const LONGEST_PAUSE_MS = { listening: 5000, deaf: 2000 };
const MOST_RESTARTS = 3;

export interface Trial extends Expected {
  timeoutMs: number;
  /** Present for a minion that was started just now. */
  started?: { logFrom: number; watches: MinionWatch[] };
}

/** Watches one minion until it has proved itself, or has shown that it will not. */
class Verification {
  readonly #site: HostContext;
  readonly #trial: Trial;
  readonly #begin = performance.now();
  #startEvent: Promise<void> | undefined;
  #justStarted = false;
  #pid: number | undefined;
  #lastAlive = this.#begin;
  #restarts = 0;
  #pings = 0;

  constructor(site: HostContext, trial: Trial) {
    this.#site = site;
    this.#trial = trial;
    const watches = trial.started?.watches ?? [];
    if (watches.length === 0) return;
    this.#startEvent = Promise.race(watches.map((watch) => watch.started)).then(() => {
      this.#startEvent = undefined;
      this.#justStarted = true;
    });
  }

  async run(): Promise<void> {
    for (let pause = 100; ; pause = Math.min(pause * 1.5, LONGEST_PAUSE_MS[this.#startEvent ? "listening" : "deaf"])) {
      const lack = await this.#attempt().catch((error) => {
        if (codeOf(error) === "ssh-connection-lost") return error;
        throw error;
      });
      if (!lack) return;
      const left = this.#begin + this.#trial.timeoutMs - performance.now();
      if (left <= 0) return this.#giveUp(lack);
      if (!this.#justStarted) await this.#pause(Math.min(pause, left));
    }
  }

  /** Gives what is still lacking, and throws what is final. */
  async #attempt(): Promise<Error | undefined> {
    const pinging = this.#trial.level === "ping";
    // The start event says that it listens. If its pid is known by then, the ping need not wait for the look.
    const atOnce = pinging && this.#justStarted && this.#pid !== undefined;
    this.#justStarted = false;
    const looking = atOnce ? this.#look() : await this.#look();
    if (looking instanceof Error) return looking;
    const pid = this.#pid;
    const [first, answered] = await Promise.all([
      looking,
      pinging ? this.#ping() : sleep(STEADY_MS, this.#site.signal),
    ]);
    if (answered && !(first instanceof Error) && (await minionPid(this.#site)) === pid) return undefined;
    const second = await this.#look();
    if (second instanceof Error) return second;
    if (second.pids.minion !== pid) return restarting(second);
    if (!pinging || answered) return undefined;
    const message = `The minion is connected, but did not answer test.ping in ${seconds(this.#trial.timeoutMs)}.`;
    const fix = "Check that minion.master names the master that master_access reaches, or raise verify_timeout.";
    return fault(second, "no-ping", message, fix);
  }

  async #look(): Promise<HostState | Error> {
    const { started } = this.#trial;
    const state = await probe(this.#site, { logFrom: started?.logFrom ?? 0 });
    const wrong = judgeFiles(state, this.#trial);
    if (wrong) throw wrong;
    const pid = state.pids.minion;
    if (pid === undefined) {
      const absent = this.#restarts > 0 ? restarting(state) : notRunning(state, this.#pid !== undefined, this.#trial);
      if (started && performance.now() - this.#lastAlive < START_MS) return absent;
      throw absent;
    }
    if (this.#pid !== undefined && pid !== this.#pid && ++this.#restarts >= MOST_RESTARTS) throw restarting(state);
    this.#pid = pid;
    this.#lastAlive = performance.now();
    const lack = judgeLink(state, this.#trial);
    return lack && this.#restarts > 1 ? restarting(state) : (lack ?? state);
  }

  async #ping(): Promise<boolean> {
    if (this.#startEvent) await this.#pause(START_EVENT_MS);
    this.#startEvent = undefined;
    const left = this.#begin + this.#trial.timeoutMs - performance.now();
    return answersPing(this.#site, Math.max(1000, Math.min(FIRST_PING_MS * 2 ** this.#pings++, left)));
  }

  /** Ends early at the minion's start event. */
  async #pause(ms: number): Promise<void> {
    const done = new AbortController();
    const slept = sleep(ms, AbortSignal.any([this.#site.signal, done.signal]));
    await Promise.race([slept, this.#startEvent ?? slept]).finally(() => done.abort());
  }

  async #giveUp(lack: Error): Promise<never> {
    // A minion cannot reach a master that is down, and is not to blame. This throws if that is how it is.
    if (this.#trial.level === "ping" && codeOf(lack) === "master-not-reached") await answersPing(this.#site, 1000);
    throw lack;
  }
}

export function verifyMinion(site: HostContext, trial: Trial): Promise<void> {
  return new Verification(site, trial).run();
}
