import { randomBytes } from "node:crypto";
import { constants } from "node:os";
import { Duplex } from "node:stream";
import type { ClientChannel } from "ssh2";
import { messageOf, SalternError } from "../common/errors.js";
import { tailOf } from "../common/lines.js";
import { abortable, type Deadline, withDeadline } from "../common/wait.js";
import type { Connection } from "./connection.js";
import { MarkReader, Tail } from "./marks.js";
import { addressOf } from "./route.js";
import { commandLine, finalScript, type Launch, MARK, STOP, TAKE_TERMINAL, talkingScript } from "./wire.js";

/** Longer than the watcher's pause between TERM and KILL. */
const STOP_WAIT_MS = 3000;
const NEWLINE = Buffer.from("\n");

export type OutputHandler = (chunk: Buffer, stream: "stdout" | "stderr") => void;

/** One `sh` on one channel, from the moment that it is ready for its script. */
export class Session {
  /** Resolves when the channel or its connection has closed, with the exit code if the server gave one. */
  readonly closed: Promise<number | undefined>;
  readonly #connection: Connection;
  readonly #channel: ClientChannel;
  readonly #launch: Launch;
  readonly #tag: string;
  readonly #stdout = new MarkReader();
  readonly #stderr = new MarkReader();
  #over = false;
  #endWrite = (): void => {};

  private constructor(connection: Connection, channel: ClientChannel, launch: Launch, tag: string) {
    [this.#connection, this.#channel, this.#launch, this.#tag] = [connection, channel, launch, tag];
    channel.on("data", (chunk: Buffer) => this.#stdout.write(chunk));
    channel.stderr.on("data", (chunk: Buffer) => this.#stderr.write(chunk));
    const drained = new Promise((resolve) => channel.stderr.once("end", resolve));
    const exited = new Promise<number | undefined>((resolve) => {
      channel.once("close", (code?: number | null, signal?: NodeJS.Signals) =>
        resolve(signal ? 128 + (constants.signals[signal] ?? 0) : (code ?? undefined)),
      );
    });
    const both = drained.then(() => exited);
    this.closed = abortable(both, connection.ended)
      .catch(() => undefined)
      .finally(() => {
        this.#over = true;
        this.#endWrite();
        this.#stdout.flush();
        this.#stderr.flush();
      });
  }

  /** Gets past the login shell's chatter and sudo. If this fails, no script has been sent. */
  static async start(connection: Connection, launch: Launch, signal: AbortSignal): Promise<Session> {
    const tag = `_${randomBytes(12).toString("hex")}`;
    // With no echo, a terminal cannot show the password; raw, it takes none of its characters for editing keys.
    const pty = launch.terminal && {
      term: "dumb",
      modes: { ECHO: 0, ICANON: 0, ISIG: 0, IXON: 0, IEXTEN: 0 } as const,
    };
    const channel = await connection.exec(commandLine(launch, tag), { pty }, signal);
    const session = new Session(connection, channel, launch, tag);
    try {
      await abortable(session.#ready(), signal);
      if (launch.terminal) channel.write(TAKE_TERMINAL);
      return session;
    } catch (error) {
      channel.close();
      throw error;
    }
  }

  /** Closes the connection, and throws `ssh-no-shell`, unless this login may run commands. */
  static async probe(connection: Connection, deadline: Deadline): Promise<void> {
    const launch = { kind: "run", sudo: false, terminal: false } as const;
    try {
      await withDeadline(`a shell at ${addressOf(connection.hop)}`, deadline, async (signal) => {
        const session = await Session.start(connection, launch, signal);
        await session.run([finalScript(":")], "the login", () => {});
      });
    } catch (error) {
      // A forced command may also hold the login until the boot is over, or the server may start no session yet.
      const isKnown = deadline.signal.aborted || (error instanceof SalternError && error.code !== "timeout");
      connection.close(error);
      throw isKnown ? error : connectionLost(connection, "the login");
    }
  }

  /** Sends the shell its text, and gives the exit code as soon as the script ends, whatever it left running. */
  async run(
    input: Iterable<string> | AsyncIterable<string>,
    subject: string,
    onOutput: OutputHandler,
  ): Promise<number> {
    const marked = this.#readToEnd(onOutput);
    const ended = Promise.race([marked, this.closed.then((code) => code || undefined)]);
    const code = await Promise.race([ended, this.#send(input).then(() => ended)]);
    if (code === undefined) throw connectionLost(this.#connection, subject);
    this.#over = true;
    // A terminal is left to close by itself: hanging up on sudo would make it kill what the script left running.
    if (!this.#launch.terminal) this.#channel.close();
    return code;
  }

  /** Ends the script's process group, and waits a moment for that, so that no undo races with it. */
  async stop(): Promise<void> {
    if (this.#over) return;
    this.#over = true;
    // The shell may swallow the first request by reading ahead.
    const ask = (): unknown => this.#channel.writable && this.#channel.write(STOP);
    const again = setInterval(ask, 100);
    ask();
    await abortable(this.closed, AbortSignal.timeout(STOP_WAIT_MS)).catch(() => this.#channel.close());
    clearInterval(again);
  }

  /** Starts a script whose stdin and stdout are the stream. */
  async talk(script: string, subject: string, signal: AbortSignal): Promise<Duplex> {
    const channel = this.#channel;
    const stream = new Duplex({
      read: () => void channel.resume(),
      write: (chunk, _encoding, done) => void this.#write(chunk).then(() => done()),
      final: (done) => {
        channel.eof();
        done();
      },
      destroy: (error, done) => {
        channel.resume().close();
        done(error);
      },
    });
    const started = new Promise<boolean>((resolve) => {
      const pass = (chunk: Buffer): unknown => stream.destroyed || stream.push(chunk) || channel.pause();
      const begin = (): void => {
        this.#stdout.rest(pass);
        resolve(true);
      };
      this.#stdout.until(this.#tag + MARK.talk, () => {}, begin);
      void this.closed.then(() => resolve(false));
    });
    try {
      channel.write(talkingScript(script, this.#tag));
      if (!(await abortable(started, signal))) throw connectionLost(this.#connection, subject);
    } catch (error) {
      stream.destroy();
      throw error;
    }
    const abort = (): unknown => stream.destroy();
    signal.addEventListener("abort", abort);
    void this.closed.then((code) => {
      signal.removeEventListener("abort", abort);
      if (code !== undefined) stream.push(null);
      // An error that nobody listens for would end the process.
      else stream.destroy(stream.listenerCount("error") > 0 ? connectionLost(this.#connection, subject) : undefined);
    });
    return stream;
  }

  #ready(): Promise<void> {
    const { sudo, password, terminal } = this.#launch;
    const who = `${this.#connection.username} at ${addressOf(this.#connection.hop)}`;
    const chatter = new Tail(4096);
    const prompts = new MarkReader();
    const hear = (chunk: Buffer): void => prompts.write(chunk);
    const keep = (chunk: Buffer): void => chatter.add(chunk);
    return new Promise((resolve, reject) => {
      // The password goes only to sudo's own prompt, and only once.
      prompts.until(this.#tag + MARK.prompt, keep, () => {
        this.#channel.write(`${password}\n`);
        prompts.until(this.#tag + MARK.prompt, keep, () => reject(new WrongSudoPassword(who)));
      });
      let waiting = terminal ? 1 : 2;
      const ready = (): unknown => --waiting === 0 && resolve();
      this.#stdout.until(this.#tag + MARK.ready, terminal ? hear : keep, ready);
      this.#stderr.until(this.#tag + MARK.ready, hear, ready);
      void this.closed.then((code) => {
        if (waiting === 0) return;
        prompts.flush();
        const output = tailOf(chatter.toString());
        if (code === undefined) reject(connectionLost(this.#connection, "the start of a command"));
        else reject(sudo && /sudo|Sorry, user|I'm sorry/.test(output) ? sudoFailed(who, output) : noShell(who, output));
      });
    });
  }

  #readToEnd(onOutput: OutputHandler): Promise<number> {
    const end = this.#tag + MARK.end;
    const stdout = this.#launch.terminal ? this.#splitTerminal() : this.#stdout;
    return new Promise((resolve, reject) => {
      const pass = (stream: "stdout" | "stderr") => (chunk: Buffer) => {
        try {
          onOutput(chunk, stream);
        } catch (error) {
          reject(error);
        }
      };
      const code = new Promise<string>((marked) => stdout.until(end, pass("stdout"), marked, 3));
      this.#stderr.until(end, pass("stderr"), () => resolve(code.then(Number)));
    });
  }

  /** Sends a terminal's marked lines to stderr's reader, and gives a reader of the rest. */
  #splitTerminal(): MarkReader {
    const stdout = new MarkReader();
    const inLine = (): void =>
      this.#stdout.until(
        this.#tag + MARK.lineEnd,
        (chunk) => this.#stderr.write(chunk),
        () => {
          this.#stderr.write(NEWLINE);
          outside();
        },
      );
    const outside = (): void => this.#stdout.until(this.#tag + MARK.lineStart, (chunk) => stdout.write(chunk), inLine);
    outside();
    return stdout;
  }

  async #send(input: Iterable<string> | AsyncIterable<string>): Promise<void> {
    for await (const text of input) {
      if (this.#over) return;
      await this.#write(text);
    }
  }

  /** Resolves once the server has room for the data, or the channel has closed: ssh2 never calls back then. */
  #write(data: string | Buffer): Promise<unknown> {
    return new Promise((resolve) => {
      this.#endWrite = () => resolve(undefined);
      this.#channel.write(data, resolve);
    });
  }
}

export class WrongSudoPassword extends SalternError {
  constructor(who: string) {
    super("sudo-failed", `sudo refused the password of ${who}.`, { fix: "Correct sudo_password." });
  }
}

export function connectionLost({ hop, ended }: Connection, subject: string): SalternError {
  const reason = ended.aborted ? messageOf(ended.reason) : "the host closed the channel";
  const message = `The connection to ${addressOf(hop)} was lost during ${subject}: ${reason}.`;
  return new SalternError("ssh-connection-lost", message, {
    fix: "Check whether the host rebooted, or its network or SSH server was stopped.",
  });
}

function sudoFailed(who: string, output: string): SalternError {
  // The second wording is that of sudo-rs.
  const fix = /(password|interactive authentication) is required/.test(output)
    ? "Set sudo_password."
    : "Let this user run /bin/sh through sudo, log in as root, or set sudo: false.";
  return new SalternError("sudo-failed", `sudo does not work for ${who}.`, { output, fix });
}

function noShell(who: string, output: string): SalternError {
  return new SalternError("ssh-no-shell", `The login of ${who} worked, but it may not run commands.`, {
    output,
    fix: "Set ssh_username to a user who has a shell.",
  });
}
