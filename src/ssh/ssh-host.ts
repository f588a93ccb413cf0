import type { Duplex } from "node:stream";
import pLimit from "p-limit";
import { codeOf, messageOf, SalternError } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { tailOf } from "../common/lines.js";
import { abortable, sleep, withDeadline } from "../common/wait.js";
import type { LoginSettings } from "../config/settings.js";
import type { Connection } from "./connection.js";
import { type Attachment, type Host, type RunOptions, type RunResult, TAIL_BYTES, type Upload } from "./host.js";
import { attach } from "./interactive.js";
import { Tail } from "./marks.js";
import { addressOf } from "./route.js";
import { connectionLost, Session, WrongSudoPassword } from "./session.js";
import { uploadScript } from "./upload.js";
import { finalScript, type Launch } from "./wire.js";

/** A default sshd allows ten, and frees a closed one a moment late. */
const CHANNELS = 9;
const MOST_IDLE_REFUSALS = 6;
const LARGEST_RESULT = 64 * 1024 * 1024;

type StartOptions = Pick<RunOptions, "subject" | "root" | "signal">;

export class SshHost implements Host {
  readonly label: string;
  readonly username: string;
  readonly #logInAgain: (signal: AbortSignal) => Promise<Connection>;
  readonly #settings: LoginSettings;
  readonly #report: Reporter;
  readonly #slots = pLimit(CHANNELS);
  readonly #closed = new AbortController();
  #connection: Connection;
  #reconnecting: Promise<Connection> | undefined;
  #sudoNeedsTerminal = false;
  /** Kept, since more tries could lock the account. */
  #wrongPassword: WrongSudoPassword | undefined;

  constructor(
    connection: Connection,
    logInAgain: (signal: AbortSignal) => Promise<Connection>,
    settings: LoginSettings,
    report: Reporter,
  ) {
    this.username = connection.username;
    this.label = `${connection.username}@${addressOf(connection.hop)}`;
    [this.#connection, this.#logInAgain, this.#settings, this.#report] = [connection, logInAgain, settings, report];
  }

  async run(script: string, options: RunOptions): Promise<RunResult> {
    return this.#execute([finalScript(script)], options);
  }

  async upload(
    files: readonly Upload[],
    options: RunOptions & { before?: string; after?: string },
  ): Promise<RunResult> {
    const result = await this.#execute(uploadScript(files, options.before, options.after), options);
    if (result.code === 0) return result;
    throw new SalternError("upload-failed", `Could not upload ${options.subject} to ${this.label}.`, {
      output: tailOf(`${result.stdout}\n${result.stderr}`),
      fix: "Check that the host has room, and that this user may write there.",
    });
  }

  async open(script: string, options: StartOptions): Promise<Duplex> {
    return (await this.#start("talk", options)).talk(script, options.subject, options.signal);
  }

  async attach(attachment: Attachment, signal: AbortSignal): Promise<number> {
    return attach(await abortable(this.#connected(), signal), attachment, signal);
  }

  close(): void {
    this.#closed.abort(new SalternError("ssh-connection-lost", `The connection to ${this.label} has been closed.`));
    this.#connection.close();
  }

  async #execute(input: Iterable<string> | AsyncIterable<string>, options: RunOptions): Promise<RunResult> {
    const { subject, onOutput } = options;
    const limit = onOutput ? TAIL_BYTES : LARGEST_RESULT;
    const kept = { stdout: new Tail(limit), stderr: new Tail(limit) };
    let session: Session | undefined;
    try {
      const code = await withDeadline(`${subject} on ${this.label}`, options, async (signal) => {
        session = await this.#start("run", { ...options, signal });
        return session.run(input, subject, (chunk, stream) => {
          kept[stream].add(chunk);
          if (onOutput) onOutput(chunk, stream);
          else if (kept[stream].total > limit) {
            throw new SalternError("output-too-large", `More than 64 MiB came from ${subject} on ${this.label}.`);
          }
        });
      });
      return { code, stdout: kept.stdout.toString(), stderr: kept.stderr.toString() };
    } catch (error) {
      await session?.stop();
      throw error;
    }
  }

  /** Waits for a free channel, which is held until the session closes. */
  #start(kind: Launch["kind"], options: StartOptions): Promise<Session> {
    const started = new Promise<Session>((resolve, reject) => {
      this.#slots(async () => {
        this.#report({ type: "log", level: "trace", message: `ssh command: ${this.label}: ${options.subject}` });
        const session = await this.#launch(kind, options);
        resolve(session);
        await session.closed;
      }).catch(reject);
    });
    return abortable(started, options.signal);
  }

  /** No script has been sent yet, so every retry here is safe. */
  async #launch(kind: Launch["kind"], { subject, root = false, signal }: StartOptions): Promise<Session> {
    const sudo = root && (this.#settings.sudo ?? this.username !== "root");
    const password = this.#settings.sudo_password ?? this.#settings.password;
    let [losses, refusals] = [0, 0];
    for (;;) {
      signal.throwIfAborted();
      if (sudo && this.#wrongPassword) throw this.#wrongPassword;
      const connection = await abortable(this.#connected(), signal);
      const terminal = sudo && this.#sudoNeedsTerminal;
      try {
        return await Session.start(connection, { kind, sudo, password, terminal }, signal);
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof WrongSudoPassword) this.#wrongPassword = error;
        if (codeOf(error) === "ssh-no-shell") {
          // sshd reads its ForceCommand once for each connection, so only a new one can show that it is gone.
          connection.close(error);
          throw error;
        }
        if (connection.ended.aborted || codeOf(error) === "ssh-connection-lost") {
          if (++losses > 2) throw connectionLost(connection, subject);
        } else if (error instanceof SalternError) {
          if (terminal || error.code !== "sudo-failed" || !/\btty\b/i.test(error.output ?? "")) throw error;
          this.#sudoNeedsTerminal = true;
        } else {
          // The server may allow fewer channels than most do.
          refusals = connection.channels > 0 ? Math.min(refusals + 1, 4) : refusals + 1;
          if (refusals > MOST_IDLE_REFUSALS) throw this.#channelRefused(error, terminal);
          await sleep(5 * 2 ** refusals, signal);
        }
      }
    }
  }

  #connected(): Promise<Connection> {
    this.#closed.signal.throwIfAborted();
    if (!this.#connection.ended.aborted) return Promise.resolve(this.#connection);
    this.#reconnecting ??= this.#logInAgain(this.#closed.signal)
      .then((connection) => {
        this.#connection = connection;
        if (this.#closed.signal.aborted) connection.close();
        return connection;
      })
      .finally(() => {
        this.#reconnecting = undefined;
      });
    return this.#reconnecting;
  }

  #channelRefused(cause: unknown, terminal: boolean): SalternError {
    return new SalternError("ssh-channel-refused", `${this.label} will not start a command: ${messageOf(cause)}.`, {
      fix: `Check ${terminal ? "PermitTTY (sudo demands a terminal) and " : ""}MaxSessions in its sshd_config.`,
      cause,
    });
  }
}
