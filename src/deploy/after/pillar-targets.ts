// The targets of a pillar top file, judged from a machine's settings alone.

import { isMapping, type Mapping } from "../../common/data.js";
import { globMatcher } from "../../common/glob.js";

/** `undefined` where only the host could tell. */
export type Match = boolean | undefined;

/** `grains` holds the id, and the grains that the settings give. The host has others, which we do not know. */
type Matcher = (target: string, grains: Mapping) => Match;

function matchesRegex(pattern: string, text: string): Match {
  // Python reads these in its own way.
  if (/\\[AZ]|\(\?[^:=!]/.test(pattern)) return undefined;
  try {
    return new RegExp(`^(?:${pattern})`).test(text);
  } catch {
    return undefined;
  }
}

function any(matches: Match[]): Match {
  return matches.includes(true) ? true : matches.includes(undefined) ? undefined : false;
}

function not(match: Match): Match {
  return match === undefined ? undefined : !match;
}

/** As Salt does, this tries each colon as the end of the grain's path, and ignores case. */
function grainMatcher(matches: (pattern: string, text: string) => Match): Matcher {
  const within = (value: unknown, parts: string[]): Match => {
    const [key = "", ...rest] = parts;
    if (Array.isArray(value)) return any(value.map((item) => within(item, parts)));
    const here = (text: unknown): Match => matches(parts.join(":").toLowerCase(), String(text).toLowerCase());
    if (!isMapping(value)) return here(value);
    return any([...Object.keys(value).map(here), rest.length > 0 && key in value && within(value[key], rest)]);
  };
  return (target, grains) => {
    const [name = "", ...rest] = target.split(":");
    return name in grains ? rest.length > 0 && within(grains[name], rest) : undefined;
  };
}

const MATCHERS: Record<string, Matcher> = {
  glob: (target, { id }) => globMatcher(target)(String(id)),
  list: (target, { id }) => target.split(",").includes(String(id)),
  pcre: (target, { id }) => matchesRegex(target, String(id)),
  grain: grainMatcher((pattern, text) => globMatcher(pattern)(text)),
  grain_pcre: grainMatcher(matchesRegex),
  compound: matchesCompound,
};

const PREFIXES: Record<string, string> = { L: "list", E: "pcre", G: "grain", P: "grain_pcre" };

function matchesCompound(target: string, grains: Mapping): Match {
  const words = target.trim().split(/\s+/);
  const take = (word: string): boolean => words[0] === word && Boolean(words.shift());
  const term = (): Match => {
    if (take("not")) return not(term());
    if (take("(")) {
      const inner = either();
      return take(")") ? inner : undefined;
    }
    const word = words.shift();
    const [, prefix, rest = ""] = /^([A-Z].?)@(.*)/.exec(word ?? "") ?? [];
    if (word === undefined) return undefined;
    return prefix ? matchesTarget(rest, PREFIXES[prefix] ?? prefix, grains) : matchesTarget(word, "glob", grains);
  };
  const both = (): Match => {
    const terms = [term()];
    // Salt reads `a not b` as `a and not b`.
    while (take("and") || words[0] === "not") terms.push(term());
    return not(any(terms.map(not)));
  };
  const either = (): Match => {
    const choices = [both()];
    while (take("or")) choices.push(both());
    return any(choices);
  };
  const match = either();
  return words.length === 0 ? match : undefined;
}

/** `type` is the top file's `match`. */
export function matchesTarget(target: string, type: string, grains: Mapping): Match {
  return Object.hasOwn(MATCHERS, type) ? MATCHERS[type]?.(target, grains) : undefined;
}
