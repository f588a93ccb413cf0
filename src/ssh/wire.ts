// The shell text around a script. The command line is the same for every script and holds no secret: it starts `sh`,
// prints a mark to say so, reads the script from stdin, and prints another mark with the exit code.
import { quote } from "./quote.js";

export interface Launch {
  /** `talk` leaves stdin to the script. */
  kind: "run" | "talk";
  sudo: boolean;
  password?: string;
  /** For a sudo with `requiretty`. */
  terminal: boolean;
}

/** Each follows the session's random tag. They are joined on the host, so `ps` in a script cannot print one. */
export const MARK = { prompt: "P", ready: "R", end: "E", talk: "T", lineStart: "A", lineEnd: "Z" } as const;

const RAW = "stty raw -echo -iexten";

/** The login shell reads this, and may be csh or fish: so one line, with no `!`, backslash or inner single quote. */
export function commandLine({ kind, sudo, password, terminal }: Launch, tag: string): string {
  const ask = password === undefined ? "-n" : `-S -p ${tag}${MARK.prompt}`;
  const body = terminal ? terminalBody(kind) : pipeBody(kind);
  return `exec ${sudo ? `sudo -H ${ask} -- ` : ""}/bin/sh -c '${body}' ${tag}`;
}

function pipeBody(kind: Launch["kind"]): string {
  const ready = `printf "$0"${MARK.ready}; printf "$0"${MARK.ready} >&2`;
  if (kind === "talk") return `${ready}; exec /bin/sh -s`;
  return `${ready}; /bin/sh -s; printf "$0"${MARK.end}%03d $?; printf "$0"${MARK.end} >&2`;
}

/** A terminal has one stream, so each line of stderr travels between two marks. Its hangup must spare daemons. */
function terminalBody(kind: Launch["kind"]): string {
  const ready = `${RAW} && printf "$0"${MARK.ready} || exit`;
  if (kind === "talk") return `${ready}; exec /bin/sh -s 4>&1 >/dev/null 2>&1`;
  const script = `/bin/sh -s 2>&1 >/dev/null; printf "$0"${MARK.end}%03d $? >&4; echo "$0"${MARK.end}`;
  const frame = `printf "$0${MARK.lineStart}%s$0${MARK.lineEnd}" "$line"`;
  const relay = `while IFS= read -r line; do ${frame}; case $line in *"$0"${MARK.end}) break; esac; done`;
  return `trap "" HUP; ${ready}; exec 4>&1; { ${script}; } | ${relay}`;
}

/** A shell that starts with its stdout on a terminal would be interactive, and echo the script. So it gets it later. */
export const TAKE_TERMINAL = "exec >&4 4>&-\n";

/** Asks a running script to stop. Both the shell and its watcher understand it. */
export const STOP = "exit 143\n";

/**
 * The last text that a shell is sent. From here on a watcher holds stdin: if a line comes or the connection ends
 * while the script runs, it ends the process group, which the SSH server made for this command alone.
 */
export function finalScript(script: string): string {
  const watcher = `trap '' TERM HUP; read -r line; kill -0 $$ || exit; kill -TERM 0; sleep 1; kill -KILL 0`;
  return `{ ( { ${watcher}; } <&3 >/dev/null 2>&1 & ) 3<&0; exec </dev/null; eval ${quote(script)}; exit; }\n`;
}

/** A shell reads ahead, so the script's own input may be sent only after the `talk` mark. */
export function talkingScript(script: string, tag: string): string {
  return `{ printf ${tag}${MARK.talk}; eval ${quote(script)}; exit; }\n`;
}
