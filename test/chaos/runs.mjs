// One run of the product, by the command or by the library. Each gives `{ended, interrupt(), kill()}`, and calls
// `onEvent` for each event. `ended` gives `{ok, killed, crash, output, said}`, where `said` is all that it printed.
// A run of the library also gives `why` it failed, and its `leftBehind`.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { watch, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { capture } from "../lab/capture.mjs";
import { textOf } from "./files.mjs";

const CLI_EXITS = [0, 1, 130];
/** The library remembers every secret that it has met, so a worker is not kept for ever. */
const RUNS_PER_WORKER = 80;
let started = 0;

export function runCommand({ product, env }, { configDir, temp, laneTemp, goal, options }, onEvent) {
  const stem = join(temp, `run-${++started}`);
  const { map, names = [], onError, replaceKey } = options;
  const mode = goal === "destroy" ? ["-d"] : ["--on-error", onError, ...(replaceKey ? ["--replace-key"] : [])];
  const reports = ["--events", `${stem}.events`, "--junit", `${stem}.xml`, "--log-file", `${stem}.log`];
  const args = [
    "-c",
    configDir,
    "-y",
    "--out=json",
    ...reports,
    "--log-file-level",
    "trace",
    ...mode,
    "-m",
    map,
    ...names,
  ];
  let told = 0;
  const tell = () => {
    const lines = textOf(`${stem}.events`).split("\n").slice(0, -1);
    for (const line of lines.slice(told)) onEvent(JSON.parse(line));
    told = lines.length;
  };
  writeFileSync(`${stem}.events`, "");
  const watcher = watch(`${stem}.events`, tell);
  const running = capture(process.execPath, [join(product, "dist/cli.js"), ...args], {
    cwd: temp,
    env: { ...env, HOME: temp, TMPDIR: laneTemp },
  });
  let interrupted = false;
  const ended = running.then(({ code, signal, stdout, stderr }) => {
    watcher.close();
    tell();
    // A SIGINT that comes while Node is shutting down finds no handler any more.
    const killed = signal === "SIGKILL" || (interrupted && signal === "SIGINT");
    const crashed = !killed && (!CLI_EXITS.includes(code) || /^\s+at .*:\d+:\d+\)?$/m.test(stderr));
    const output = !killed && stdout.trim() ? JSON.parse(stdout) : {};
    const crash = crashed ? `it ended with ${signal ?? code}: ${stderr.slice(-600)}` : undefined;
    return { ok: code === 0, killed, crash, output, said: stdout + stderr };
  });
  // A second SIGINT is a request to leave at once, which is as good as SIGKILL.
  function interrupt() {
    if (interrupted) return false;
    interrupted = running.child.kill("SIGINT");
    return interrupted;
  }
  return { ended, interrupt, kill: () => running.child.kill("SIGKILL") };
}

/** A process that has the library loaded, and is replaced when it has been killed. */
export class Worker {
  #shared;
  #temp;
  #process;
  #runs = 0;

  constructor(shared, temp) {
    this.#shared = shared;
    this.#temp = temp;
  }

  async ready() {
    if (this.#process && !this.#process.over && this.#runs < RUNS_PER_WORKER) return;
    await this.stop();
    const { product, env } = this.#shared;
    const args = [join(import.meta.dirname, "worker.mjs"), join(product, "dist/index.js")];
    const child = spawn(process.execPath, args, {
      env: { ...env, HOME: this.#temp, TMPDIR: this.#temp },
      stdio: Array(5).fill("pipe"),
    });
    const own = { child, printed: "", messages: createInterface({ input: child.stdio[3] })[Symbol.asyncIterator]() };
    own.exited = once(child, "exit").then(() => Object.assign(own, { over: true }));
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (own.printed += text));
    // Writing to a worker that was killed is no fault.
    for (const stream of [child.stdin, child.stdio[4]]) stream.on("error", () => {});
    [this.#process, this.#runs] = [own, 0];
    await own.messages.next();
  }

  /** Needs `ready` first. */
  run({ configDir, goal, options }, onEvent) {
    const own = this.#process;
    const { child } = own;
    const state = { running: true, killed: false, standing: false, interrupt: false };
    this.#runs++;
    child.stdin.write(`${JSON.stringify({ configDir, goal, options })}\n`);
    async function follow() {
      let said = "";
      for (let line = await own.messages.next(); !line.done; line = await own.messages.next()) {
        said += `${line.value}\n`;
        const { event, result, thrown, named } = JSON.parse(line.value);
        if (!event && !state.killed) {
          const crash = thrown && !named ? `it threw ${thrown}` : own.printed ? `it printed ${own.printed}` : undefined;
          own.printed = "";
          const { ok = false, output = {}, machines = [], errors = [] } = result ?? {};
          const why = thrown ?? [...machines.flatMap(({ error }) => error ?? []), ...errors].join(" ");
          return { ok, crash, output, said, why, leftBehind: machines.flatMap(({ leftBehind }) => leftBehind) };
        }
        if (!event) continue;
        state.standing = event.type.startsWith("step-");
        await onEvent(event);
        if (state.standing) child.stdio[4].write(state.interrupt ? "!" : ".");
        state.standing = false;
      }
      await own.exited;
      return {
        ok: false,
        killed: state.killed,
        crash: state.killed ? undefined : `it died: ${own.printed}`,
        output: {},
        leftBehind: [],
        said,
      };
    }
    function interrupt() {
      if (!state.running || state.interrupt) return false;
      if (!state.standing) child.stdin.write("interrupt\n");
      state.interrupt = true;
      return true;
    }
    function kill() {
      if (!state.running || state.killed) return false;
      state.killed = child.kill("SIGKILL");
      return state.killed;
    }
    return { ended: follow().finally(() => Object.assign(state, { running: false })), interrupt, kill };
  }

  async stop() {
    this.#process?.child.kill("SIGKILL");
    await this.#process?.exited;
  }
}
