import { codeOf, SalternError } from "../common/errors.js";
import { seconds, sleep } from "../common/wait.js";
import type { Target } from "./host.js";

const REFUSALS = ["ssh-key-refused", "ssh-password-refused", "ssh-method-refused", "ssh-no-shell"];
const TRANSIENT = [
  ...["ssh-port-closed", "ssh-unreachable", "ssh-proxy-failed"],
  ...["ssh-blocked", "ssh-handshake-failed", "ssh-connection-lost"],
];
/** A new machine's name and host keys take a while to be published. */
const WHILE_BOOTING = ["ssh-unknown-host", "ssh-host-key-unpublished"];
/** What cloud-init and nologin say to a login name that will never get a shell. */
const WRONG_NAME = /Please log ?in as|account is currently not available/i;
/** What systemd has pam_nologin say until the boot is over. */
const STILL_BOOTING = /System is booting up/;

export function isRefusal(error: unknown): error is SalternError {
  return REFUSALS.includes(codeOf(error) ?? "");
}

export function isTransient(error: unknown): boolean {
  return TRANSIENT.includes(codeOf(error) ?? "");
}

/** A refusal that shows a first boot at work: a forced command in place of a shell, or the host says so. */
function showsBoot({ code, output = "" }: SalternError): boolean {
  return code === "ssh-no-shell" ? !WRONG_NAME.test(output) : STILL_BOOTING.test(output);
}

export interface Attempts<T> {
  usernames: string[];
  /** One login. `leftMs` is the time until the deadline. */
  attempt(username: string, leftMs: number): Promise<T>;
  /** How long the server's penalties would hold up the next one. */
  delay(): number;
  /** Told of each failure that is waited out. */
  onWait?(error: SalternError): void;
}

/** One error for the login names that were refused. */
function refusalOf(refusals: Map<string, SalternError>): SalternError | undefined {
  const all = [...refusals];
  // A name that got in says more than those that did not.
  const [name, error] = all.find(([, { code }]) => code === "ssh-no-shell") ?? all[0] ?? [];
  const others = [...refusals.keys()].filter((each) => each !== name);
  if (!error || others.length === 0) return error;
  return new SalternError(error.code, `${error.message} It also refused ${others.join(", ")}.`, error);
}

/**
 * Tries the login names in turn while the failure may pass. After a dropped connection it goes on with the same name.
 * A port that does not answer and a first boot are waited out until the connect deadline, and a login that is refused
 * until the login deadline.
 */
export async function keepTrying<T>(
  { settings, booting = false, keyIsOurs }: Pick<Target, "settings" | "booting" | "keyIsOurs">,
  { usernames, attempt, delay, onWait }: Attempts<T>,
  signal: AbortSignal,
): Promise<T> {
  const start = performance.now();
  const connectMs = (settings.ssh_connect_timeout ?? (booting ? 900 : 30)) * 1000;
  const connectDeadline = start + connectMs;
  // Where the user chose neither the key nor the name, a refusal means that the key is late, and not that it is wrong.
  const mayBeWrong = !keyIsOurs || Boolean(settings.ssh_username?.length);
  const loginMs = (settings.wait_for_passwd_timeout ?? (mayBeWrong ? 60 : connectMs / 1000)) * 1000;
  const mostRounds = settings.wait_for_passwd_maxtries ?? (booting ? Number.POSITIVE_INFINITY : 1);
  const refusals = new Map<string, SalternError>();
  let refused = 0;
  let loginDeadline: number | undefined;

  const deadlineAfter = (error: SalternError): number => {
    const triedAll = refused >= usernames.length;
    if (!isRefusal(error as unknown)) {
      if (error.code === "ssh-blocked" && triedAll) return loginDeadline ?? connectDeadline;
      return isTransient(error) || (booting && WHILE_BOOTING.includes(error.code)) ? connectDeadline : 0;
    }
    loginDeadline ??= performance.now() + loginMs;
    // Each name gets its try, unless the pauses between them would pass a deadline that the user has set.
    if (!triedAll) return delay() > 0 && settings.wait_for_passwd_timeout ? loginDeadline : Number.POSITIVE_INFINITY;
    if (booting && [...refusals.values()].some(showsBoot)) {
      loginDeadline = undefined;
      return connectDeadline;
    }
    return refused >= mostRounds * usernames.length ? 0 : loginDeadline;
  };

  for (let tries = 1; ; tries++) {
    const username = usernames[refused % usernames.length] ?? "";
    try {
      return await attempt(username, Math.max(connectDeadline, loginDeadline ?? 0) - performance.now());
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof SalternError)) throw error;
      const wasRefused: boolean = isRefusal(error as unknown);
      if (wasRefused) refusals.set(username, error);
      if (wasRefused) refused++;
      const left = deadlineAfter(error) - performance.now();
      if (left <= (wasRefused ? delay() : 0)) {
        const wasRepeated = tries > (wasRefused ? usernames.length : 1);
        const effort = wasRepeated ? ` Tried ${tries} times in ${seconds(performance.now() - start)}.` : "";
        throw lastError(error, refusalOf(refusals), effort);
      }
      if (wasRefused && refused < usernames.length) {
        if (delay() > 0) onWait?.(error);
        continue;
      }
      onWait?.((wasRefused && refusalOf(refusals)) || error);
      // Knocking on a port is cheap. A login costs the host more, and a cloud limits its callers.
      const isCheap = isTransient(error) && error.code !== "ssh-proxy-failed";
      const pause = isCheap ? Math.min(50 * 1.5 ** tries, 1000) : Math.min(200 * 1.5 ** tries, 4000);
      await sleep(Math.min(pause, left), signal);
    }
  }
}

/** A server may shut us out because of the refusals, so those are never left out. */
function lastError(error: SalternError, refusal: SalternError | undefined, effort: string): SalternError {
  const isCause = refusal !== undefined && (isRefusal(error as unknown) || error.code === "ssh-blocked");
  const cause = isCause ? refusal : error;
  const earlier = refusal && !isCause ? ` Before that: ${refusal.message}` : "";
  return effort || earlier ? new SalternError(cause.code, cause.message + effort + earlier, cause) : cause;
}
