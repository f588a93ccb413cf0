import { isatty } from "node:tty";
import { SalternError } from "../common/errors.js";

const EXIT_CODES = { SIGHUP: 129, SIGINT: 130, SIGTERM: 143 } as const;
type SignalName = keyof typeof EXIT_CODES;

/** Under npm or npx, one Ctrl-C arrives twice: from the terminal, and passed on by npm. */
const NPM_ECHO_MS = 300;

/** The first signal aborts `signal`, and a later one calls `onSecond`. */
export class Interrupts {
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  /** Set once there has been a signal. */
  exitCode: number | undefined;
  #isEcho = true;

  constructor(onFirst: (name: string) => void, onSecond: () => void) {
    // Node undoes nohup's order to ignore SIGHUP, and keeps no trace of it. But nohup also takes away the terminal.
    const hasTerminal = [0, 1, 2].some(isatty);
    for (const name of Object.keys(EXIT_CODES) as SignalName[]) {
      process.on(name, () => {
        if (name === "SIGHUP" && !hasTerminal) return;
        if (this.exitCode === undefined) this.#first(name, onFirst);
        // A terminal that closes during the clean-up is no request to give it up.
        else if (!this.#isEcho && name !== "SIGHUP") onSecond();
      });
    }
  }

  #first(name: SignalName, tell: (name: string) => void): void {
    this.exitCode = EXIT_CODES[name];
    const endEcho = (): void => {
      this.#isEcho = false;
    };
    // `timeout` signals the process and then its group, and both arrive in one turn of the event loop.
    if (process.env.npm_lifecycle_event && process.stderr.isTTY) setTimeout(endEcho, NPM_ECHO_MS);
    else setImmediate(endEcho);
    tell(name);
    this.#controller.abort(new SalternError("interrupted", `Interrupted by ${name}.`));
  }
}
