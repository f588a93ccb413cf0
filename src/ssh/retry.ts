import { codeOf, SalternError } from "../common/errors.js";
import { seconds, sleep } from "../common/wait.js";
import type { Target } from "./host.js";

const REFUSALS = ["ssh-key-refused", "ssh-password-refused", "ssh-method-refused", "ssh-no-shell"];
const TRANSIENT = ["ssh-port-closed", "ssh-unreachable", "ssh-handshake-failed", "ssh-connection-lost"];
/** A new machine's name and host keys take a while to be published. */
const WHILE_BOOTING = ["ssh-unknown-host", "ssh-host-key-unpublished"];

export function isRefusal(error: unknown): error is SalternError {
  return REFUSALS.includes(codeOf(error) ?? "");
}

export function isTransient(error: unknown): boolean {
  return TRANSIENT.includes(codeOf(error) ?? "");
}

/** Repeats `attempt` while its failure may pass, and at the deadline throws the last failure itself. */
export async function keepTrying<T>(
  { settings, booting = false }: Pick<Target, "settings" | "booting">,
  attempt: (leftMs: number) => Promise<T>,
  signal: AbortSignal,
): Promise<T> {
  const start = performance.now();
  const portDeadline = start + (settings.ssh_connect_timeout ?? (booting ? 900 : 30)) * 1000;
  const mostRefusals = settings.wait_for_passwd_maxtries ?? (booting ? Number.POSITIVE_INFINITY : 1);
  let loginDeadline: number | undefined;
  let refusals = 0;

  const deadlineAfter = (error: SalternError): number => {
    if (isTransient(error) || (booting && WHILE_BOOTING.includes(error.code))) return portDeadline;
    if (!isRefusal(error) || ++refusals >= mostRefusals) return 0;
    loginDeadline ??= performance.now() + (settings.wait_for_passwd_timeout ?? 60) * 1000;
    return loginDeadline;
  };

  for (let tries = 1; ; tries++) {
    try {
      return await attempt(Math.max(portDeadline, loginDeadline ?? 0) - performance.now());
    } catch (error) {
      signal.throwIfAborted();
      if (!(error instanceof SalternError)) throw error;
      const left = deadlineAfter(error) - performance.now();
      if (left <= 0 && tries === 1) throw error;
      if (left <= 0) {
        const effort = `Tried ${tries} times in ${seconds(performance.now() - start)}.`;
        throw new SalternError(error.code, `${error.message} ${effort}`, error);
      }
      // Knocking on a port is cheap. A refused login may count against us, and a cloud limits its callers.
      const pause = isTransient(error) ? Math.min(50 * 1.5 ** tries, 1000) : Math.min(200 * 1.5 ** tries, 4000);
      await sleep(Math.min(pause, left), signal);
    }
  }
}
