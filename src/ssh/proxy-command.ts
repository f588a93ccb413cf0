import { spawn } from "node:child_process";
import { Duplex } from "node:stream";
import { codeOf, messageOf, SalternError } from "../common/errors.js";
import { OutputLines } from "../common/lines.js";
import { type Hop, nameOf } from "./route.js";
import { expandCommand, type ProxyCommand } from "./user-config.js";

/** A shell's exit codes for a program that it cannot run, and for one that it cannot find. */
const NOT_RUN = [126, 127];

/** Runs a `ProxyCommand` as ssh does. The stream is its stdin and stdout, and destroying the stream ends it. */
export function runProxyCommand(hop: Hop, proxy: ProxyCommand, username: string): Duplex {
  const command = expandCommand(proxy.command, { ...proxy.tokens, r: username }, proxy.at);
  // In a session of its own, Ctrl-C does not end it before the rollback that needs it.
  const child = spawn(process.env.SHELL || "/bin/sh", ["-c", `exec ${command}`], { detached: true });
  const stderr = new OutputLines();
  let hasAnswered = false;
  let isOver = false;
  const stream = new Duplex({
    read: () => void child.stdout.resume(),
    // A write fails once the command has ended, and its exit says more than that failure.
    write: (chunk, _encoding, done) => void child.stdin.write(chunk, () => done()),
    final: (done) => void child.stdin.end(() => done()),
    destroy(error, done) {
      for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.destroy();
      try {
        if (!isOver && child.pid) process.kill(-child.pid, "SIGTERM");
        done(error);
      } catch (cause) {
        done(codeOf(cause) === "ESRCH" ? error : (cause as Error));
      }
    },
  });
  const fail = (code: string, what: string): void => {
    stderr.end();
    const message = `The ProxyCommand for ${nameOf(hop)} (${proxy.at}) ${what}.`;
    stream.destroy(new SalternError(code, message, { output: stderr.tail, fix: "Check that ssh reaches the host." }));
  };
  child.stdin.on("error", () => undefined);
  child.stderr.on("data", (chunk) => stderr.write(chunk));
  child.stdout.on("data", (chunk) => {
    hasAnswered = true;
    if (!stream.push(chunk)) child.stdout.pause();
  });
  child.on("error", (cause) => fail("ssh-proxy-not-run", `could not be run: ${messageOf(cause)}`));
  child.on("close", (code, signal) => {
    isOver = true;
    if (hasAnswered) stream.on("end", () => stream.destroy()).push(null);
    else if (NOT_RUN.includes(code ?? 0)) fail("ssh-proxy-not-run", "could not be run");
    else fail("ssh-proxy-failed", `ended with ${signal ?? `exit code ${code}`} before the host answered`);
  });
  return stream;
}
