import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { constants, hostname, networkInterfaces } from "node:os";
import { Duplex, PassThrough, type Readable, Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { codeOf } from "../../common/errors.js";
import { withDeadline } from "../../common/wait.js";
import type { RunResult } from "../../ssh/host.js";
import { localKeyFiles } from "./local-key-files.js";
import { type MasterMachine, Refused, type SocketAddress } from "./machine.js";

export const localMachine: MasterMachine = {
  name: "this machine",
  addresses: async () => {
    const interfaces = Object.values(networkInterfaces()).flatMap((list) => list ?? []);
    return ["localhost", hostname(), ...interfaces.map(({ address }) => address)];
  },
  run: (script, options) => withDeadline(options.subject, options, (signal) => runShell(script, signal)),
  open: openShell,
  keyFiles: localKeyFiles,
  openSocket,
  close: () => {},
};

async function runShell(script: string, signal: AbortSignal): Promise<RunResult> {
  // In a group of its own, so that all of it can be ended, and so that Ctrl-C leaves it to us when.
  const child = spawn("/bin/sh", [], { detached: true });
  const output = Promise.all([text(child.stdout), text(child.stderr)]);
  const kill = (): void => killGroup(child.pid);
  signal.addEventListener("abort", kill, { once: true });
  // A shell that ends before it has read all of this shows that in its exit code.
  child.stdin.on("error", () => {}).end(`{\n${script}\n} </dev/null\n`);
  try {
    const [ended, [stdout, stderr]] = await Promise.all([once(child, "close"), output]);
    const [code, killer] = ended as [number | null, NodeJS.Signals];
    return { code: code ?? 128 + constants.signals[killer], stdout, stderr };
  } finally {
    signal.removeEventListener("abort", kill);
  }
}

async function openShell(script: string): Promise<Duplex> {
  const child = spawn("/bin/sh", ["-c", script], { detached: true, stdio: ["pipe", "pipe", "ignore"] });
  await once(child, "spawn");
  // A script may end before it has read all. That must not cost us its output, which says why.
  child.stdin.on("error", () => {});
  const input = new Writable({ write: (chunk, _encoding, done) => void child.stdin.write(chunk, () => done()) });
  return joined(child.stdout.pipe(new PassThrough()), input).on("close", () => {
    for (const stream of [child.stdin, child.stdout]) stream.destroy();
    killGroup(child.pid);
  });
}

function joined(readable: Readable, writable: Writable): Duplex {
  return Duplex.from({ readable, writable }).on("close", () => {
    readable.destroy();
    writable.destroy();
  });
}

function killGroup(pid: number | undefined): void {
  try {
    if (pid !== undefined) process.kill(-pid, "SIGKILL");
  } catch (error) {
    // It has just ended by itself. macOS says so with EPERM.
    if (codeOf(error) !== "ESRCH" && codeOf(error) !== "EPERM") throw error;
  }
}

async function openSocket(address: SocketAddress, signal: AbortSignal): Promise<Socket> {
  const socket = typeof address === "number" ? connect(address, "127.0.0.1") : connect({ path: address });
  try {
    await once(socket, "connect", { signal });
    return socket;
  } catch (error) {
    socket.destroy();
    signal.throwIfAborted();
    throw new Refused(["EACCES", "EPERM"].includes(codeOf(error) ?? "") ? "denied" : "missing", String(address));
  }
}
