// Puts one round's faults in place, each at its moment, and takes them away again.
import { rmSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { succeed } from "../lab/capture.mjs";
import { STRUCK } from "./script.mjs";
import { DISK_BYTES } from "./world.mjs";

const FILLER = Buffer.alloc(DISK_BYTES);

function fill(file) {
  try {
    writeFileSync(file, FILLER, { flag: "a" });
  } catch (error) {
    if (error.code !== "ENOSPC") throw error;
  }
}

const DROP_SESSIONS = `pids=$(ps -eo pid=,args= | awk '$2 ~ /^sshd/ && !/listener/ {print $1}')
[ -n "$pids" ] && { kill -KILL $pids; true; }`;

/** A host may be destroyed at any moment, so a command for it may fail. Gives whether it worked on any. */
async function onHosts(hosts, work) {
  return (await Promise.allSettled(hosts.map(work))).some(({ status }) => status === "fulfilled");
}

const dropSessions = (hosts) => onHosts(hosts, (host) => host.must(DROP_SESSIONS));

/** Each gives whether it struck, or a function that ends the fault. */
const STRIKES = {
  sigint: ({ run }) => run.interrupt(),
  sigkill: ({ run }) => run.kill(),
  async "second-run"(storm, { via, meet }) {
    const { ended } = storm.startSecond(via);
    // With `meet`, the first run stands still until the second has begun work too, or says that it waits.
    if (meet) await Promise.race([ended, new Promise((onSecondAtWork) => Object.assign(storm, { onSecondAtWork }))]);
    return true;
  },
  "ssh-dropped": ({ world }, { at }) => dropSessions(world.hostsOf(at.machine)),
  async "ssh-down"({ world }, { at }) {
    const hosts = world.hostsOf(at.machine);
    const struck = await onHosts(hosts, (host) => host.stopSshd());
    await dropSessions(hosts);
    return struck && (() => onHosts(hosts, (host) => host.restartSshd()));
  },
  "master-away": async ({ world }) => (await world.master.kill()) && (() => world.master.start(world.shared)),
  "disk-full"({ world }) {
    const file = join(world.stateDir, "filler");
    fill(file);
    return () => rmSync(file, { force: true });
  },
  async "keys-locked"({ world }) {
    const folder = join(world.master.pki, "minions");
    await succeed("mount", ["--bind", "-o", "ro", folder, folder]);
    return () => succeed("umount", ["--lazy", folder]);
  },
  "cloud-lagging"({ world }, { ms }) {
    world.cloud.lag(ms);
    return () => world.cloud.lag(0);
  },
};

/** `count` is how many events of steps came before this one. */
function isMoment({ machine, type, step, nth }, event, count) {
  if (nth !== undefined) return event.type.startsWith("step-") && count === nth;
  return event.type === type && event.machine === machine && (step === undefined || event.step === step);
}

export class Storm {
  /** The first run, once it has started. */
  run;
  #waiting;
  #onCloud = [];
  #ended = new AbortController();
  #work = [];
  #stepEvents = 0;

  /** `fired` is a set that gains the name of each fault that strikes. */
  constructor(world, faults, fired, startSecond) {
    Object.assign(this, { world, fired, startSecond });
    this.#waiting = new Set(faults.filter(({ kind, on }) => STRIKES[kind] || on));
    world.judge = (classes) => this.#judge(classes);
  }

  begin(run) {
    this.run = run;
    const onKeyChange = (_, name) => name.startsWith(".") || this.#strikeAll(({ at }) => at?.keyChange);
    if ([...this.#waiting].some(({ at }) => at?.keyChange))
      watch(join(this.world.master.pki, "minions"), { signal: this.#ended.signal }, onKeyChange);
    return this.#strikeAll(({ at }) => at === undefined);
  }

  hear(event, fromFirst) {
    if (event.type === "undo-failed") this.fired.add("undo-failed");
    for (const line of event.lines ?? []) if (line.startsWith(STRUCK)) this.fired.add(line.slice(STRUCK.length).trim());
    if (!fromFirst && ["step-started", "notice"].includes(event.type)) this.onSecondAtWork?.();
    if (!fromFirst) return false;
    const count = event.type.startsWith("step-") ? this.#stepEvents++ : undefined;
    return this.#strikeAll(({ at }) => at && isMoment(at, event, count));
  }

  /** Resolves once no fault is left in place. */
  async end() {
    this.#ended.abort();
    this.world.judge = () => ({});
    await Promise.all(this.#work);
  }

  #judge(classes) {
    const fault = this.#onCloud.find((one) => classes[one.on] && one.skip-- <= 0 && one.times-- > 0);
    if (fault) this.#note(fault);
    return { fault, beforeReply: classes.launch ? () => this.#strikeAll(({ at }) => at?.launch) : undefined };
  }

  #note({ kind, inUndo }) {
    this.fired.add(inUndo ? `${kind} during undo` : kind);
  }

  /** Resolves once the faults that have no delay are in place. */
  #strikeAll(isDue) {
    const due = [...this.#waiting].filter(isDue);
    const strikes = due.map((fault) => {
      this.#waiting.delete(fault);
      const struck = this.#strike(fault);
      this.#work.push(
        struck.then((relieve) => typeof relieve === "function" && this.#sleep(fault.ms ?? 2 ** 30).then(relieve)),
      );
      return fault.at?.delay ? undefined : struck;
    });
    return Promise.all(strikes);
  }

  async #strike(fault) {
    if (fault.at?.delay) await this.#sleep(fault.at.delay);
    if (this.#ended.signal.aborted) return false;
    if (fault.on) return this.#onCloud.push({ ...fault });
    const struck = await STRIKES[fault.kind](this, fault);
    if (struck) this.#note(fault);
    return struck;
  }

  /** Ends early when the round does. */
  #sleep(ms) {
    return pause(ms, undefined, { signal: this.#ended.signal }).catch(() => {});
  }
}
