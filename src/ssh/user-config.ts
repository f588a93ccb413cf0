// The part of `~/.ssh/config` that says where a host is and how to log in. Nothing in the file is ever run.
import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { join, resolve, sep } from "node:path";
import { ConfigError, messageOf, SalternError } from "../common/errors.js";
import { expandHome } from "../common/files.js";
import { isGlob } from "../common/glob.js";
import { glob } from "../config/glob.js";
import { matchesList } from "./patterns.js";

const DEEPEST_INCLUDE = 16;

export interface Directive {
  /** In lower case. */
  keyword: string;
  values: string[];
  /** `file:line` */
  at: string;
  included?: Directive[][];
}

export interface HostConfig {
  hostName: string;
  user?: string;
  port?: number;
  identityFiles: string[];
  knownHostsFiles?: string[];
  hostKeyAlias?: string;
  proxyJump?: string;
  /** Where a `ProxyCommand` that applies is written. */
  proxyCommandAt?: string;
  aliveSeconds?: number;
  aliveCount?: number;
}

export function invalidConfig(at: string, fault: string): SalternError {
  return new SalternError("ssh-config-invalid", `${at}: ${fault}.`, { fix: "Correct the SSH configuration." });
}

export function localUser(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under an id that has no name.
    return process.env.USER ?? "root";
  }
}

export function readUserConfig(): Directive[] {
  const file = join(homedir(), ".ssh", "config");
  return existsSync(file) ? readDirectives(file, 0) : [];
}

function readDirectives(file: string, depth: number): Directive[] {
  let text: string;
  try {
    text = readFileSync(file, "utf8");
  } catch (cause) {
    throw invalidConfig(file, messageOf(cause));
  }
  return text.split("\n").flatMap((line, index): Directive[] => {
    const [, name, rest = ""] = /^(\w+)(?:\s*=|\s)(.*)$/.exec(line.trim()) ?? [];
    if (!name) return [];
    const directive = { keyword: name.toLowerCase(), values: wordsOf(rest), at: `${file}:${index + 1}` };
    if (directive.keyword !== "include") return [directive];
    if (depth >= DEEPEST_INCLUDE) throw invalidConfig(directive.at, "Include goes round in a circle");
    const files = directive.values.flatMap((path) =>
      filesAt(resolve(homedir(), ".ssh", expandHome(path)), directive.at),
    );
    return [{ ...directive, included: files.map((path) => readDirectives(path, depth + 1)) }];
  });
}

function wordsOf(text: string): string[] {
  const words: string[] = text.match(/(?:"[^"]*"|'[^']*'|\\.|\S)+/g) ?? [];
  const comment = words.findIndex((word) => word.startsWith("#"));
  return (comment < 0 ? words : words.slice(0, comment)).map((word) =>
    word.replace(/"([^"]*)"|'([^']*)'|\\([ "'\\])/g, "$1$2$3"),
  );
}

function filesAt(pattern: string, at: string): string[] {
  try {
    return (isGlob(pattern) ? glob(pattern, sep) : [pattern]).filter(
      (path) => existsSync(path) && statSync(path).isFile(),
    );
  } catch (cause) {
    if (!(cause instanceof ConfigError)) throw cause;
    throw invalidConfig(at, `the folder ${cause.problems[0]?.at?.file} cannot be read`);
  }
}

/** What applies to `alias`. `given` is what our own settings say, which beats the file. */
export function configFor(all: Directive[], alias: string, given: { user?: string; port?: number }): HostConfig {
  const first = new Map<string, Directive>();
  const identityFiles: string[] = [];
  const value = (keyword: string): string | undefined => first.get(keyword)?.values[0];
  const hostName = (): string => expandTokens(value("hostname") ?? "%h", { h: alias });
  const user = (): string => given.user ?? value("user") ?? localUser();

  const apply = (directives: Directive[]): void => {
    let active = true;
    for (const directive of directives) {
      const { keyword, values, included } = directive;
      if (keyword === "host") active = matchesList(alias, values);
      else if (keyword === "match")
        active = meets(values, { host: hostName(), originalhost: alias, user: user(), localuser: localUser() });
      else if (!active) continue;
      else if (included) included.forEach(apply);
      else if (keyword === "identityfile") identityFiles.push(...values);
      else {
        // Of ProxyJump and ProxyCommand, the first one shuts out the other.
        const slot = keyword === "proxycommand" ? "proxyjump" : keyword;
        if (!first.has(slot)) first.set(slot, directive);
      }
    }
  };
  apply(all);

  const port = given.port ?? numberIn(first.get("port"), 1, 65535);
  const path = (text: string): string => {
    const tokens = { d: homedir(), h: hostName(), n: alias, p: String(port ?? 22), r: user(), u: localUser() };
    return expandHome(expandTokens(text, tokens).replace(/\$\{(\w+)\}/g, (whole, name) => process.env[name] ?? whole));
  };
  const proxy = value("proxyjump") === "none" ? undefined : first.get("proxyjump");
  return {
    hostName: hostName(),
    user: value("user"),
    port,
    identityFiles: identityFiles.map(path),
    knownHostsFiles: first.get("userknownhostsfile")?.values.map(path),
    hostKeyAlias: value("hostkeyalias"),
    proxyJump: proxy?.keyword === "proxyjump" ? proxy.values[0] : undefined,
    proxyCommandAt: proxy?.keyword === "proxycommand" ? proxy.at : undefined,
    aliveSeconds: Number(value("serveraliveinterval")) || undefined,
    aliveCount: Number(value("serveralivecountmax")) || undefined,
  };
}

/** A criterion that we cannot judge, such as `exec`, fails its block whether it is negated or not. */
function meets(criteria: string[], facts: Record<string, string>): boolean {
  const words = criteria.flatMap((word) => word.split("="));
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    const name = word.replace(/^!/, "").toLowerCase();
    const fact = Object.hasOwn(facts, name) ? facts[name] : undefined;
    if (fact === undefined && name !== "all" && name !== "final") return false;
    const holds = fact === undefined || matchesList(fact, words.shift()?.split(",") ?? []);
    if (holds === word.startsWith("!")) return false;
  }
  return true;
}

function expandTokens(text: string, tokens: Record<string, string>): string {
  return text.replace(/%(.)/g, (whole, letter) => (letter === "%" ? "%" : (tokens[letter] ?? whole)));
}

function numberIn(directive: Directive | undefined, least: number, most: number): number | undefined {
  if (!directive) return undefined;
  const number = Number(directive.values[0]);
  if (Number.isInteger(number) && number >= least && number <= most) return number;
  throw invalidConfig(directive.at, `${directive.keyword} must be a number from ${least} to ${most}`);
}
