import { existsSync } from "node:fs";
import { SalternError } from "../common/errors.js";
import type { Directive } from "./config-file.js";
import { credentialsFor } from "./credentials.js";
import type { Connector, LoginProblem } from "./host.js";
import type { PrivateKeys } from "./private-keys.js";
import { type Hop, routeTo } from "./route.js";
import { readKnownHosts } from "./trust.js";
import { expandCommand } from "./user-config.js";

/** Everything about a login that can be found wrong without a connection. */
export async function checkLogin(
  target: Parameters<Connector["check"]>[0],
  sshConfig: () => Directive[][],
  privateKeys: PrivateKeys,
): Promise<LoginProblem[]> {
  const { settings } = target;
  const problems: LoginProblem[] = [];
  const under = async <T>(setting: string[], work: () => T | Promise<T>): Promise<T | undefined> => {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof SalternError)) throw error;
      const at = error.code === "ssh-gateway-invalid" ? gatewaySetting : setting;
      problems.push({ setting: at, code: error.code, message: error.message, fix: error.fix });
      return undefined;
    }
  };
  const gatewaySetting = settings.gateway ? ["gateway", "ssh_gateway"] : ["ssh_gateway"];

  if (settings.ssh_agent && !process.env.SSH_AUTH_SOCK) {
    const [message, fix] = ["ssh_agent is true, but SSH_AUTH_SOCK is not set.", "Start an agent, or set key_filename."];
    problems.push({ setting: ["ssh_agent"], code: "ssh-agent-missing", message, fix });
  }
  if (/[\r\n]/.test(settings.sudo_password ?? "")) {
    const [message, fix] = ["sudo_password holds a line break, which sudo cannot read.", "Remove it."];
    problems.push({ setting: ["sudo_password"], code: "sudo-password-invalid", message, fix });
  }
  const knownHosts = settings.known_hosts_file;
  if (knownHosts) await under(["known_hosts_file"], () => readKnownHosts(knownHosts));
  // A cloud machine's keys may come from its cloud.
  if (knownHosts && target.host && settings.host_key_policy === "strict" && !existsSync(knownHosts)) {
    const message = `${knownHosts} does not exist, and host_key_policy is strict.`;
    problems.push({ setting: ["known_hosts_file"], code: "known-hosts-missing", message, fix: "Correct its path." });
  }

  const route = await under(["ssh_host"], () => routeTo({ ...target, host: target.host ?? "" }, sshConfig()));
  for (let hop: Hop | undefined = route; hop; hop = hop.via) {
    const current = hop;
    const proxy = hop.proxyCommand;
    if (proxy) await under(["ssh_host"], () => expandCommand(proxy.command, proxy.tokens, proxy.at));
    for (const { path, setting } of hop.keyFiles) {
      if (setting) await under(setting, () => privateKeys.load(path, current.passphrase));
    }
    const settled = target.keyToCome || (hop.agent && !hop.isGateway) || hop.keyFiles.some(({ setting }) => setting);
    const setting = hop.isGateway ? gatewaySetting : ["key_filename"];
    if (!settled) await under(setting, () => credentialsFor(current, privateKeys));
  }
  return problems;
}
