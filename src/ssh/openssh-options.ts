// A login as OpenSSH's options, for tools that run ssh themselves.
import { existsSync } from "node:fs";
import { sha256 } from "../common/digest.js";
import type { HostKeyMemory, OpenSshLogin } from "./host.js";
import { keyIn } from "./known-hosts.js";
import { quote } from "./quote.js";
import type { Hop } from "./route.js";
import { expandCommand } from "./user-config.js";

type Option = OpenSshLogin["options"][number];

export interface Wanted {
  /** The login name that is known to work, if one is. */
  username?: string;
  /** The file that the caller will put the `knownHosts` lines in. */
  knownHostsFile: string;
}

function literal(text: string): string {
  return text.replaceAll("%", "%%");
}

/** One word of an ssh_config line. */
export function configWord(text: string): string {
  return /^[^\s"'\\#=]+$/.test(text) ? text : `"${text.replace(/["\\]/g, "\\$&")}"`;
}

export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : quote(text);
}

/** A path as an option's value, in which ssh would fill in `%` tokens. */
export function pathValue(path: string): string {
  return configWord(literal(path));
}

/** The options as arguments of ssh, for a shell to split. */
export function optionWords(options: Option[]): string {
  return options.map(([name, value]) => `-o ${shellWord(`${name}=${value}`)}`).join(" ");
}

function trustOptions(hop: Hop, alias: string | undefined, { knownHostsFile }: Wanted): Option[] {
  const check = (how: string, files: string[]): Option[] => [
    ["StrictHostKeyChecking", how],
    ["UserKnownHostsFile", files.map(pathValue).join(" ") || "none"],
  ];
  if (hop.policy === "off" || hop.policy === "warn") return check("no", ["/dev/null"]);
  if (alias) return [["HostKeyAlias", alias], ...check("yes", [knownHostsFile])];
  const [name = ""] = hop.knownAs;
  const files = hop.knownHostsFiles.filter((file, index) => index === 0 || existsSync(file));
  return [["HostKeyAlias", configWord(name)], ...check(hop.policy === "strict" ? "yes" : "accept-new", files)];
}

/** ProxyJump cannot carry a gateway's key or its host key check, so each gateway becomes a ProxyCommand. */
function jumpCommand({ host, port, username, keyFiles, options }: OpenSshLogin): string {
  const all = [...keyFiles.map((file): Option => ["IdentityFile", pathValue(file)]), ...options];
  const words = `${optionWords(all)} -l ${shellWord(username)} -p ${port}`;
  return `ssh -W '[%h]:%p' ${literal(`${words} -- ${shellWord(host)}`)}`;
}

export async function openSshLogin(
  hop: Hop,
  wanted: Wanted,
  memory: HostKeyMemory,
  signal: AbortSignal,
): Promise<OpenSshLogin> {
  const { host, port, usernames, proxyCommand: proxy } = hop;
  const username = usernames.find((name) => name === wanted.username) ?? usernames[0] ?? "root";
  const gateway = hop.via && (await openSshLogin(hop.via, { ...wanted, username: undefined }, memory, signal));
  const keys = (await memory.get(hop.identity, signal)).flatMap((line) => keyIn(line) ?? []);
  // The key goes by the machine and not by its address, which a cloud hands out again.
  const alias = keys.length > 0 ? `saltern-${sha256(hop.identity).slice(0, 16)}` : undefined;
  const direct = proxy ? literal(expandCommand(proxy.command, { ...proxy.tokens, r: username }, proxy.at)) : "none";
  return {
    ...{ host, port, username },
    keyFiles: [...new Set(hop.keyFiles.map(({ path }) => path))].filter((path) => existsSync(path)),
    options: [...trustOptions(hop, alias, wanted), ["ProxyCommand", gateway ? jumpCommand(gateway) : direct]],
    knownHosts: [...(gateway?.knownHosts ?? []), ...keys.map((key) => `${alias} ${key}`)],
  };
}
