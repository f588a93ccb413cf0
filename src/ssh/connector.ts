import type { Reporter } from "../common/events.js";
import { checkLogin } from "./check.js";
import type { Connection } from "./connection.js";
import { Dialer } from "./dialer.js";
import type { Connector, HostKeyMemory, Target } from "./host.js";
import { PrivateKeys } from "./private-keys.js";
import { keepTrying } from "./retry.js";
import { type Hop, routeTo } from "./route.js";
import { Session } from "./session.js";
import { SshHost } from "./ssh-host.js";
import { type Directive, readUserConfig } from "./user-config.js";

/** The last attempt before a deadline still gets this long. */
const SHORTEST_ATTEMPT_MS = 5000;

export function createConnector({ hostKeys, report }: { hostKeys: HostKeyMemory; report: Reporter }): Connector {
  const privateKeys = new PrivateKeys();
  const dialer = new Dialer(hostKeys, privateKeys, report);
  const warned = new Set<string>();
  let directives: Directive[] | undefined;

  function userConfig(): Directive[] {
    directives ??= readUserConfig();
    return directives;
  }

  function warnOfProxyCommand({ proxyCommandAt: at, via }: Hop): void {
    if (via) warnOfProxyCommand(via);
    if (!at || warned.has(at)) return;
    warned.add(at);
    const message = `${at}: saltern does not run ProxyCommand, and connects directly.`;
    report({ type: "warning", problem: { code: "ssh-proxy-command", message, fix: "Use ProxyJump or ssh_gateway." } });
  }

  function logIn(target: Target, hop: Hop, caller: AbortSignal): Promise<Connection> {
    const signal = AbortSignal.any([caller, dialer.closed]);
    // Cloud images let root in only to say which user to log in as.
    const probe = async (connection: Connection): Promise<void> => {
      if (connection.username !== "root" || hop.usernames.at(-1) === "root") return;
      const launch = { kind: "run", sudo: false, terminal: false } as const;
      await Session.probe(connection, launch, { timeoutMs: hop.attemptMs, signal });
    };
    const attempt = (leftMs: number): Promise<Connection> => {
      const attemptMs = Math.min(hop.attemptMs, Math.max(leftMs, SHORTEST_ATTEMPT_MS));
      return dialer.dial({ ...hop, attemptMs }, { hostKeys: target.hostKeys?.bind(target), probe, signal });
    };
    return keepTrying(target, attempt, signal);
  }

  return {
    check: (target) => checkLogin(target, userConfig, privateKeys),
    async connect(target, signal) {
      const hop = routeTo(target, userConfig());
      warnOfProxyCommand(hop);
      const first = await logIn(target, hop, signal);
      const again = (lifetime: AbortSignal): Promise<Connection> =>
        logIn({ ...target, booting: false }, { ...hop, usernames: [first.username] }, lifetime);
      return new SshHost(first, again, target.settings, report);
    },
    close: () => dialer.close(),
  };
}
