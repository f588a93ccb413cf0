// Reads OpenSSH's configuration files into directives. user-config.ts says which of them apply to a host.
import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve, sep } from "node:path";
import { ConfigError, messageOf, SalternError } from "../common/errors.js";
import { expandHome } from "../common/files.js";
import { isGlob } from "../common/glob.js";
import { nearest } from "../common/nearest.js";
import { glob } from "../config/glob.js";

const DEEPEST_INCLUDE = 16;
const SYSTEM_FILE = "/etc/ssh/ssh_config";

/** The options that decide which host is reached, or whether it is trusted. */
export const DECIDING = `host match hostname port user proxyjump proxycommand proxyusefdpass addressfamily bindaddress
  bindinterface canonicalizehostname refuseconnection tag include stricthostkeychecking userknownhostsfile
  globalknownhostsfile hostkeyalias hostkeyalgorithms revokedhostkeys requiredrsasize knownhostscommand
  checkhostip`.split(/\s+/);
/** OpenSSH's own keywords that look like a slip for one of those. */
const LOOK_ALIKES = ["macs", "userknownhostsfile2", "globalknownhostsfile2"];

export interface Directive {
  /** In lower case. */
  keyword: string;
  values: string[];
  /** The keyword as it is written, and the rest of its line. */
  name: string;
  text: string;
  /** `file:line` */
  at: string;
  included?: Directive[][];
}

export function invalidConfig(at: string, fault: string): SalternError {
  return new SalternError("ssh-config-invalid", `${at}: ${fault}.`, { fix: "Correct the SSH configuration." });
}

/** The user's file, and then the system's. Each starts outside any `Host` block. */
export function readSshConfig(): Directive[][] {
  const files = [join(homedir(), ".ssh", "config"), SYSTEM_FILE].filter((file) => existsSync(file));
  return files.map((file) => readDirectives(file, dirname(file), 0));
}

function readDirectives(file: string, folder: string, depth: number): Directive[] {
  let content: string;
  try {
    content = readFileSync(file, "utf8");
  } catch (cause) {
    throw invalidConfig(file, messageOf(cause));
  }
  return content.split("\n").flatMap((line, index): Directive[] => {
    const [, name, text = ""] = /^(\w+)(?:\s*=|\s)\s*(.*)$/.exec(line.trim()) ?? [];
    if (!name) return [];
    const directive = { keyword: name.toLowerCase(), values: wordsOf(text), name, text, at: `${file}:${index + 1}` };
    const meant = nearest(name, [...DECIDING, ...LOOK_ALIKES], 2);
    if (meant && meant !== directive.keyword)
      throw invalidConfig(
        directive.at,
        `${name} is no option of ssh, which would refuse it too. The nearest is ${meant}`,
      );
    if (directive.keyword !== "include") return [directive];
    if (depth >= DEEPEST_INCLUDE) throw invalidConfig(directive.at, "Include goes round in a circle");
    const files = directive.values.flatMap((path) => filesAt(resolve(folder, expandHome(path)), directive.at));
    return [{ ...directive, included: files.map((path) => readDirectives(path, folder, depth + 1)) }];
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
