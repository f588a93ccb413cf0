// What `script_args` asks of salt-bootstrap.
import { splitWords } from "./after/salt-words.js";

const TAKE_A_VALUE = "cgxksAipHVJjRT";
const RELEASE_TYPES = ["stable", "onedir"];

export interface ScriptArgs {
  /** The letters of its flags. */
  flags: Set<string>;
  /** It says what to install, or ends in shell text that we cannot read. Either way, nothing can be added to it. */
  namesInstallType: boolean;
  /** `latest`, a line or a release, if it names one. */
  version?: string;
}

function versionIn([type = "", version = "latest", ...rest]: string[]): string | undefined {
  if (type === "latest" || type === "default") return "latest";
  if (!RELEASE_TYPES.includes(type) || rest.length > 0) return undefined;
  return /^(latest|\d{4}([.-]\d+)?)$/.test(version) ? version.replace("-", ".") : undefined;
}

/** Reads them as `getopts` does, so that `-WX` has `X`, and `-p X` has not. */
export function readScriptArgs(text = ""): ScriptArgs {
  const words = splitWords(text) ?? [text];
  const flags = new Set<string>();
  const others: string[] = [];
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    if (!word.startsWith("-") || word.startsWith("--")) {
      others.push(word);
      continue;
    }
    const letters = [...word.slice(1)];
    const withValue = letters.findIndex((letter) => TAKE_A_VALUE.includes(letter));
    for (const letter of withValue < 0 ? letters : letters.slice(0, withValue + 1)) flags.add(letter);
    if (withValue >= 0 && withValue === letters.length - 1) words.shift();
  }
  const unquoted = text.trim().replace(/\\.|'[^']*'|"(?:[^"\\]|\\.)*"/gs, "");
  const hasOperator = /[;&|<>\n]/.test(unquoted);
  // -Q, the quick start, installs the latest whatever else is said.
  if (flags.has("Q")) return { flags, namesInstallType: true, version: "latest" };
  return { flags, namesInstallType: others.length > 0 || hasOperator, version: versionIn(others) };
}
