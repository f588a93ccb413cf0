// A session whose input and output are the user's own, as with ssh.
import { constants } from "node:os";
import type { ClientChannel } from "ssh2";
import { messageOf, SalternError } from "../common/errors.js";
import { abortable } from "../common/wait.js";
import type { Connection } from "./connection.js";
import type { Attachment } from "./host.js";
import { addressOf } from "./route.js";
import { connectionLost } from "./session.js";

async function openChannel(connection: Connection, { command, terminal, stderr }: Attachment, signal: AbortSignal) {
  const open = (pty: false | { term: string; cols: number; rows: number }): Promise<ClientChannel> =>
    command === undefined ? connection.shell(pty, signal) : connection.exec(command, { pty }, signal);
  try {
    if (!terminal) return await open(false);
    return await open({ term: terminal.type, cols: terminal.columns, rows: terminal.rows }).catch((error) => {
      if (!/pseudo-terminal/.test(messageOf(error))) throw error;
      stderr.write("The host gives no terminal, so the session has none.\n");
      return open(false).then((channel) => Object.assign(channel, { lacksTerminal: true }));
    });
  } catch (cause) {
    signal.throwIfAborted();
    if (connection.ended.aborted) throw connectionLost(connection, "the login");
    const message = `${connection.username}@${addressOf(connection.hop)} will not start a session: ${messageOf(cause)}.`;
    throw new SalternError("ssh-channel-refused", message, { cause });
  }
}

/** Gives the exit code of the command or the shell, once all of its output has been passed on. */
export async function attach(connection: Connection, attachment: Attachment, signal: AbortSignal): Promise<number> {
  const { stdin, stdout, stderr } = attachment;
  const channel = await openChannel(connection, attachment, signal);
  const terminal = "lacksTerminal" in channel ? undefined : attachment.terminal;
  const detach = terminal?.attach((columns, rows) => channel.setWindow(rows, columns, 0, 0));
  // A reader that has gone, as `head` does, ends the session as it would end a local command.
  const readerGone = new AbortController();
  const onReaderGone = (): void => readerGone.abort();
  const drained = new Promise((resolve) => channel.stderr.once("end", resolve));
  const exited = new Promise<number | undefined>((resolve) => {
    channel.once("close", (code?: number | null, name?: NodeJS.Signals) =>
      resolve(name ? 128 + (constants.signals[name] ?? 0) : (code ?? undefined)),
    );
  });
  stdout.on("error", onReaderGone);
  stdin.pipe(channel);
  channel.pipe(stdout, { end: false });
  channel.stderr.pipe(stderr, { end: false });
  try {
    const ended = abortable(
      drained.then(() => exited),
      connection.ended,
    ).catch(() => undefined);
    const code = await abortable(ended, AbortSignal.any([signal, readerGone.signal]));
    if (code === undefined) throw connectionLost(connection, "the session");
    await new Promise((resolve) => stdout.write("", resolve));
    return code;
  } catch (error) {
    if (readerGone.signal.aborted) return 128 + constants.signals.SIGPIPE;
    throw error;
  } finally {
    stdin.unpipe(channel);
    stdout.off("error", onReaderGone);
    detach?.();
    channel.unpipe(stdout).resume().close();
  }
}
