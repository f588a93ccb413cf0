import { messageOf, type SalternError } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { withDeadline } from "../common/wait.js";
import { checkLogin } from "./check.js";
import { type Directive, readSshConfig } from "./config-file.js";
import type { Connection } from "./connection.js";
import { Dialer } from "./dialer.js";
import type { Connector, HostKeyMemory, Target } from "./host.js";
import { openSshLogin } from "./openssh-options.js";
import { PrivateKeys } from "./private-keys.js";
import { isRefusal, keepTrying } from "./retry.js";
import { type Hop, nameOf, routeTo } from "./route.js";
import { Session } from "./session.js";
import { SshHost } from "./ssh-host.js";

/** The last attempt before a deadline still gets this long. */
const SHORTEST_ATTEMPT_MS = 5000;
/** A port that is closed for this long is what any booting machine shows. */
const QUIET_WAIT_MS = 30_000;

export function createConnector({ hostKeys, report }: { hostKeys: HostKeyMemory; report: Reporter }): Connector {
  const privateKeys = new PrivateKeys();
  const dialer = new Dialer(hostKeys, privateKeys, report);
  let files: Directive[][] | undefined;

  function sshConfig(): Directive[][] {
    files ??= readSshConfig();
    return files;
  }

  /** Under `strict` the cloud is asked until it has the keys. Otherwise it is asked once, and not waited for. */
  function publishedKeys(target: Target, hop: Hop): Target["hostKeys"] {
    const ask = target.hostKeys?.bind(target);
    if (!ask || hop.policy === "strict") return ask;
    let answer: Promise<string[]> | undefined;
    return (signal) => {
      answer ??= withDeadline("its answer", { timeoutMs: hop.attemptMs, signal }, ask).catch((error) => {
        signal.throwIfAborted();
        const message = `The host key of ${nameOf(hop)} is taken on trust, as its cloud could not be asked for it.`;
        const problem = { code: "host-key-not-checked", message: `${message} ${messageOf(error)}` };
        report({ type: "warning", machine: target.machine, problem });
        return [];
      });
      return answer;
    };
  }

  /** Says, once for each, what the host has said and which login it has refused, and after a while any other cause. */
  function waitNotices({ machine }: Target, hop: Hop): (error: SalternError) => void {
    const told = new Set<string>();
    const quietUntil = performance.now() + QUIET_WAIT_MS;
    return (error) => {
      const { code, output, message } = error;
      const isNews = isRefusal(error) ? code !== "ssh-no-shell" : performance.now() > quietUntil;
      const reason = [isNews && message, output && `It says: ${output}`].filter(Boolean).join(" ");
      if (!reason || told.has(reason)) return;
      told.add(reason);
      report({ type: "notice", machine, message: `Waiting to log in to ${nameOf(hop)}. ${reason}` });
    };
  }

  function logIn(target: Target, hop: Hop, caller: AbortSignal): Promise<Connection> {
    const signal = AbortSignal.any([caller, dialer.closed]);
    const { usernames } = hop;
    const options = { hostKeys: publishedKeys(target, hop), signal };
    const attempt = async (username: string, leftMs: number): Promise<Connection> => {
      const attemptMs = Math.min(hop.attemptMs, Math.max(leftMs, SHORTEST_ATTEMPT_MS));
      const connection = await dialer.dial({ ...hop, attemptMs }, username, options);
      // Some images run no command until their first boot is over, and many let root in only to name another user.
      if (target.booting || (username === "root" && usernames.length > 1)) {
        await Session.probe(connection, { timeoutMs: hop.attemptMs, signal });
      }
      return connection;
    };
    const delay = (): number => dialer.delay(hop);
    return keepTrying(target, { usernames, attempt, delay, onWait: waitNotices(target, hop) }, signal);
  }

  return {
    check: (target) => checkLogin(target, sshConfig, privateKeys),
    async connect(target, signal) {
      const hop = routeTo(target, sshConfig());
      const first = await logIn(target, hop, signal);
      const again = (lifetime: AbortSignal): Promise<Connection> =>
        logIn({ ...target, booting: false }, { ...hop, usernames: [first.username] }, lifetime);
      return new SshHost(first, again, target.settings, report);
    },
    forOpenSsh: async (target, wanted, signal) => openSshLogin(routeTo(target, sshConfig()), wanted, hostKeys, signal),
    forgetHostKey: async (target, signal) => hostKeys.remove(routeTo(target, sshConfig()).identity, signal),
    close: () => dialer.close(),
  };
}
