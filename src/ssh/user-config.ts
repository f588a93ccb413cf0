// What OpenSSH's configuration says of one host. An option that decides which host is reached, or whether it is trusted,
// is followed or refused.
import { spawnSync } from "node:child_process";
import { isIP } from "node:net";
import { homedir, hostname, userInfo } from "node:os";
import { SalternError } from "../common/errors.js";
import { expandHome } from "../common/files.js";
import { DECIDING, type Directive, invalidConfig } from "./config-file.js";
import { matchesList } from "./patterns.js";

const MATCH_EXEC_MS = 30_000;

/** `ask` is strict, as it is for ssh when nobody can be asked. */
const HOST_KEY_CHECKING = {
  yes: "strict",
  true: "strict",
  ask: "strict",
  "accept-new": "accept-new",
  no: "warn",
  false: "warn",
  off: "warn",
} as const;
const FAMILIES = { any: 0, inet: 4, inet6: 6 } as const;

type Tokens = Record<string, string>;

export interface ProxyCommand {
  /** With its `%` tokens still in it, since the login name is one. */
  command: string;
  tokens: Tokens;
  at: string;
}

export interface HostConfig {
  hostName: string;
  user?: string;
  port?: number;
  family?: 0 | 4 | 6;
  bindAddress?: string;
  proxyJump?: string;
  proxyCommand?: ProxyCommand;
  identityFiles: string[];
  hostKeyChecking?: (typeof HOST_KEY_CHECKING)[keyof typeof HOST_KEY_CHECKING];
  knownHostsFiles?: string[];
  globalKnownHostsFiles?: string[];
  revokedKeysFile?: string;
  hostKeyAlias?: string;
  hostKeyAlgorithms?: string;
  leastRsaBits?: number;
  aliveSeconds?: number;
  aliveCount?: number;
  /** Options in force that saltern cannot follow: those that choose the host, and those that check its key. */
  unsupported: { route?: Directive; trust?: Directive };
}

/** What saltern's own settings say, which beats the files. */
interface Given {
  user?: string;
  port?: number;
}

export function localUser(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under an id that has no name.
    return process.env.USER ?? "root";
  }
}

export function unsupported({ at, name, text }: Directive, otherwise = ""): SalternError {
  const message = `${at}: saltern cannot follow "${name} ${text}", and might reach or trust another host than ssh does.`;
  const fix = `Keep that line from applying to this host${otherwise}.`;
  return new SalternError("ssh-config-unsupported", message, { fix });
}

function expandTokens(text: string, tokens: Tokens): string {
  return text.replace(/%(.)/g, (whole, letter) => (letter === "%" ? "%" : (tokens[letter] ?? whole)));
}

/** Like ssh, this fills in no name that a shell would take for more than a word. */
export function expandCommand(command: string, tokens: Tokens, at: string): string {
  for (const [, letter = ""] of command.matchAll(/%(.)/g)) {
    const value = tokens[letter];
    if (letter !== "%" && value === undefined) throw invalidConfig(at, `saltern cannot fill in %${letter}`);
    if (/^[hknr]$/.test(letter) && !/^(?!-)[\p{L}\p{N}_.:@%+=,/-]*$/u.test(value ?? "")) {
      const message = `${at}: ${JSON.stringify(value)} cannot stand for %${letter} in a command.`;
      throw new SalternError("ssh-config-invalid", message, { fix: "Correct that host name or login name." });
    }
  }
  return expandTokens(command, tokens);
}

/** Goes through the files as ssh does: the first value that applies to the host is the one that counts. */
class Options {
  readonly first = new Map<string, Directive>();
  readonly identityFiles = new Set<string>();
  readonly #alias: string;
  readonly #given: Given;
  readonly #ran: Map<string, boolean>;
  /** Set for the second pass, in which `Host` is compared with this name. */
  #finalName: string | undefined;
  #wantsFinalPass = false;

  constructor(files: Directive[][], alias: string, given: Given, ran: Map<string, boolean>) {
    [this.#alias, this.#given, this.#ran] = [alias, given, ran];
    for (const file of files) this.#apply(file);
    if (!this.#wantsFinalPass && !this.inForce("canonicalizehostname")) return;
    this.#finalName = this.hostName;
    for (const file of files) this.#apply(file);
  }

  value(keyword: string): string | undefined {
    return this.first.get(keyword)?.values[0];
  }

  /** The directive, unless it turns its option off. */
  inForce(keyword: string): Directive | undefined {
    return /^(no|false|none)$/i.test(this.value(keyword) ?? "no") ? undefined : this.first.get(keyword);
  }

  get hostName(): string {
    return this.#finalName ?? expandTokens(this.value("hostname") ?? "%h", { h: this.#alias });
  }

  get port(): number | undefined {
    return this.#given.port ?? numberIn(this.first.get("port"), 1, 65535);
  }

  get tokens(): Tokens {
    const local = { d: homedir(), u: localUser(), i: `${process.getuid?.()}`, l: hostname() };
    const remote = { h: this.hostName, n: this.#alias, k: this.value("hostkeyalias") ?? this.#alias };
    const login = { p: `${this.port ?? 22}`, r: this.#given.user ?? this.value("user") ?? local.u };
    return { ...local, L: local.l.replace(/\..*/, ""), ...remote, ...login };
  }

  #apply(directives: Directive[]): void {
    let active: boolean | Directive = true;
    for (const directive of directives) {
      const { keyword, values, included } = directive;
      // Of ProxyJump and ProxyCommand, the first one shuts out the other.
      const slot = keyword === "proxycommand" ? "proxyjump" : keyword;
      if (keyword === "host") active = matchesList(this.#finalName ?? this.#alias, values);
      else if (keyword === "match") active = this.#meets(directive) ?? directive;
      else if (active === false || this.first.has(slot)) continue;
      else if (active !== true) {
        if (DECIDING.includes(keyword)) throw unsupported(active);
      } else if (included) for (const file of included) this.#apply(file);
      else if (keyword === "identityfile") for (const file of values) this.identityFiles.add(file);
      else this.first.set(slot, directive);
    }
  }

  /** `undefined` if it hangs on a criterion that saltern cannot judge. */
  #meets({ values, at }: Directive): boolean | undefined {
    const words = values.flatMap((word) => /^(!?[a-z]+)=(.*)$/is.exec(word)?.slice(1) ?? word);
    this.#wantsFinalPass ||= words.some((word) => word.toLowerCase() === "final");
    let verdict: true | undefined = true;
    for (let word = words.shift(); word !== undefined; word = words.shift()) {
      const name = word.replace(/^!/, "").toLowerCase();
      const holds = this.#holds(name, ["all", "final", "canonical"].includes(name) ? "" : (words.shift() ?? ""), at);
      if (holds === word.startsWith("!")) return false;
      if (holds === undefined) verdict = undefined;
    }
    return verdict;
  }

  #holds(criterion: string, argument: string, at: string): boolean | undefined {
    if (criterion === "all") return true;
    if (criterion === "final" || criterion === "canonical") return this.#finalName !== undefined;
    const { h: host, n: originalhost, r: user, u: localuser } = this.tokens;
    // A machine that is yet to be made has no address to run a command about.
    if (criterion === "exec") return host !== "" && this.#succeeds(expandCommand(argument, this.tokens, at), at);
    const facts = new Map(Object.entries({ host, originalhost, user, localuser, tagged: this.value("tag") ?? "" }));
    const fact = facts.get(criterion);
    return fact === undefined ? undefined : matchesList(fact, argument.split(","));
  }

  #succeeds(command: string, at: string): boolean {
    if (!this.#ran.has(command)) {
      const options = { stdio: "ignore", timeout: MATCH_EXEC_MS } as const;
      const { status, error, signal } = spawnSync(process.env.SHELL || "/bin/sh", ["-c", command], options);
      if (status === null) throw invalidConfig(at, `its command did not finish: ${error?.message ?? signal}`);
      this.#ran.set(command, status === 0);
    }
    return this.#ran.get(command) === true;
  }
}

/** The results of `Match exec`, so that a run tries each command once. */
const commandsRun = new WeakMap<Directive[][], Map<string, boolean>>();

export function configFor(files: Directive[][], alias: string, given: Given): HostConfig {
  const ran = commandsRun.get(files) ?? new Map<string, boolean>();
  commandsRun.set(files, ran);
  const options = new Options(files, alias, given, ran);
  const { first, hostName, tokens } = options;
  const path = (text: string): string =>
    expandHome(expandTokens(text, tokens).replace(/\$\{(\w+)\}/g, (whole, name) => process.env[name] ?? whole));
  const paths = (keyword: string): string[] | undefined =>
    first.has(keyword) ? (options.inForce(keyword)?.values.map(path) ?? []) : undefined;
  const proxy = options.inForce("proxyjump");
  const isCommand = proxy?.keyword === "proxycommand";
  const forNames = (keyword: string): Directive | undefined =>
    hostName === "" || isIP(hostName) ? undefined : options.inForce(keyword);
  const isShort = hostName.split(".").length - 1 <= Number(options.value("canonicalizemaxdots") ?? 1);
  return {
    hostName,
    user: options.value("user"),
    port: options.port,
    family: choiceIn(first.get("addressfamily"), FAMILIES),
    bindAddress: options.value("bindaddress"),
    proxyJump: isCommand ? undefined : proxy?.values[0],
    proxyCommand: isCommand ? { command: proxy.text, tokens, at: proxy.at } : undefined,
    identityFiles: [...options.identityFiles].map(path),
    hostKeyChecking: choiceIn(first.get("stricthostkeychecking"), HOST_KEY_CHECKING),
    knownHostsFiles: paths("userknownhostsfile"),
    globalKnownHostsFiles: paths("globalknownhostsfile"),
    revokedKeysFile: paths("revokedhostkeys")?.[0],
    hostKeyAlias: options.value("hostkeyalias"),
    hostKeyAlgorithms: options.value("hostkeyalgorithms"),
    leastRsaBits: numberIn(first.get("requiredrsasize"), 1, 65535),
    aliveSeconds: Number(options.value("serveraliveinterval")) || undefined,
    aliveCount: Number(options.value("serveralivecountmax")) || undefined,
    unsupported: {
      route:
        options.inForce("refuseconnection") ??
        options.inForce("bindinterface") ??
        (isCommand ? options.inForce("proxyusefdpass") : undefined) ??
        (isShort ? forNames("canonicalizehostname") : undefined),
      trust: options.inForce("knownhostscommand") ?? forNames("checkhostip") ?? forNames("verifyhostkeydns"),
    },
  };
}

function choiceIn<Choice>(directive: Directive | undefined, choices: Record<string, Choice>): Choice | undefined {
  if (!directive) return undefined;
  const word = directive.values[0]?.toLowerCase() ?? "";
  if (Object.hasOwn(choices, word)) return choices[word];
  throw invalidConfig(directive.at, `${directive.keyword} must be one of ${Object.keys(choices).join(", ")}`);
}

function numberIn(directive: Directive | undefined, least: number, most: number): number | undefined {
  if (!directive) return undefined;
  const number = Number(directive.values[0]);
  if (Number.isInteger(number) && number >= least && number <= most) return number;
  throw invalidConfig(directive.at, `${directive.keyword} must be a number from ${least} to ${most}`);
}
