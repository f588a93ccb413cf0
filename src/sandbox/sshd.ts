import { execFile, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { closeSync, constants, openSync, readFileSync, rmSync } from "node:fs";
import { type AddressInfo, createServer, Socket } from "node:net";
import { constants as system, userInfo } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import ssh2, { type AuthContext, type Connection, type ServerChannel } from "ssh2";
import { codeOf, messageOf } from "../common/errors.js";
import { listen } from "./channel.js";
import { endWithRoot, reportStart } from "./processes.js";

function mayLogIn(attempt: AuthContext, dir: string): boolean {
  if (attempt.method !== "publickey" || attempt.username !== userInfo().username) return false;
  return readFileSync(join(dir, "authorized_keys"), "utf8")
    .split("\n")
    .map((line) => ssh2.utils.parseKey(line))
    .some((key) => {
      if (key instanceof Error || !key.getPublicSSH().equals(attempt.key.data)) return false;
      // With no signature the client only asks whether the key would do, and ssh2 does not let it in yet.
      const { blob, signature, hashAlgo } = attempt;
      return !signature || (blob !== undefined && key.verify(blob, signature, hashAlgo) === true);
    });
}

interface Pipe {
  read: number;
  write: number;
}

/** Node gives a child sockets, on which `> /dev/stderr` fails. Scripts expect pipes, as from OpenSSH. */
async function makePipes(dir: string): Promise<[Pipe, Pipe, Pipe]> {
  const stem = join(dir, randomUUID());
  await promisify(execFile)("mkfifo", [`${stem}.0`, `${stem}.1`, `${stem}.2`]);
  const open = (path: string): Pipe => {
    const pipe = { read: openSync(path, constants.O_RDONLY | constants.O_NONBLOCK), write: openSync(path, "w") };
    rmSync(path);
    return pipe;
  };
  return [open(`${stem}.0`), open(`${stem}.1`), open(`${stem}.2`)];
}

async function runCommand(command: string, channel: ServerChannel, dir: string): Promise<number> {
  const [input, output, errors] = await makePipes(dir);
  const stdio = [input.read, output.write, errors.write];
  const child = spawn("/bin/sh", ["-c", command], { stdio, detached: true, cwd: process.env.HOME });
  for (const fd of stdio) closeSync(fd);
  const stdin = new Socket({ fd: input.write, readable: false });
  // What a command does not read is dropped, so that the client is not left waiting to send it.
  channel.pipe(stdin.on("error", () => channel.unpipe(stdin).resume()));
  const forward = (fd: number, to: NodeJS.WritableStream): Promise<void> => {
    const from = new Socket({ fd, writable: false });
    from.pipe(to, { end: false });
    channel.once("close", () => from.destroy());
    return new Promise((resolve) => from.once("close", () => to.write("", () => resolve())));
  };
  channel.once("close", () => stdin.destroy());
  const [[code, signal]] = await Promise.all([
    once(child, "exit"),
    forward(output.read, channel),
    forward(errors.read, channel.stderr),
  ]);
  stdin.destroy();
  return signal ? 128 + system.signals[signal as NodeJS.Signals] : Number(code);
}

function serveClient(client: Connection, dir: string): void {
  client.on("error", () => client.end());
  client.on("authentication", (attempt) => (mayLogIn(attempt, dir) ? attempt.accept() : attempt.reject(["publickey"])));
  client.on("session", (acceptSession) => {
    const serve = async (channel: ServerChannel, command: string): Promise<void> => {
      for (const stream of [channel, channel.stderr]) stream.on("error", () => channel.close());
      const code = await runCommand(command, channel, dir).catch((error) => {
        channel.stderr.write(`${messageOf(error)}\n`);
        return 255;
      });
      channel.exit(code);
      channel.end();
    };
    const session = acceptSession();
    // ssh2 knows a session that ran nothing by its class's name, which the build shortens, and would crash at its end.
    Object.defineProperty(session.constructor, "name", { value: "Session" });
    session
      .on("exec", (accept, _reject, { command }) => serve(accept(), command))
      .on("shell", (accept) => serve(accept(), "exec /bin/sh -i"));
  });
}

/**
 * `sshd DIR [PORT]`: a sandbox host's SSH server, on loopback. DIR holds `host_key` and `authorized_keys`. Commands
 * inherit this process's environment. It reports its pid and port to whoever started it.
 */
export async function sshdCommand([dir = "", wantedPort = "0"]: string[]): Promise<void> {
  const ssh = new ssh2.Server({ hostKeys: [readFileSync(join(dir, "host_key"))] }, (client) =>
    serveClient(client, dir),
  );
  const server = createServer({ noDelay: true }, (socket) => ssh.injectSocket(socket));
  await listen(server, { host: "127.0.0.1", port: Number(wantedPort) }).catch((error) => {
    if (codeOf(error) !== "EADDRINUSE") throw error;
    return listen(server, { host: "127.0.0.1", port: 0 });
  });
  endWithRoot();
  await reportStart({ value: { pid: process.pid, port: (server.address() as AddressInfo).port } });
}
