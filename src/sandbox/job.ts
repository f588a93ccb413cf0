import { isMapping, type Mapping } from "../common/data.js";
import { globMatcher } from "../common/glob.js";
import { cannot } from "./exit.js";

export type TargetType = "glob" | "list" | "grain" | "pcre" | "compound";

export interface Job {
  tgt: string | string[];
  tgt_type: TargetType;
  fun: string;
  /** Keyword arguments travel as a mapping that holds `__kwarg__: true`. */
  arg: unknown[];
  /** The publisher may choose it. */
  jid?: string;
}

export interface JobReturn {
  return: unknown;
  retcode: number;
}

/** The value at a colon-separated path, as in `grains.get`. */
export function lookUp(data: unknown, path: string): unknown {
  return path.split(":").reduce((value, key) => {
    if (Array.isArray(value)) return /^\d+$/.test(key) ? value[Number(key)] : undefined;
    return isMapping(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  }, data);
}

function matchesGrain(grains: Mapping, expression: string): boolean {
  // The value may hold colons too, so each one is tried as the end of the path.
  return [...expression.matchAll(/:/g)].some(({ index }) => {
    const value = lookUp(grains, expression.slice(0, index)) ?? [];
    const candidates = isMapping(value) ? Object.keys(value) : [value].flat();
    const pattern = expression.slice(index + 1).toLowerCase();
    return candidates.some((candidate) => globMatcher(pattern)(String(candidate).toLowerCase()));
  });
}

/** Knows globs and `G@`, with `not`, `and` and `or`. */
function matchesCompound(expression: string, id: string, grains: Mapping): boolean {
  const matches = (term: string): boolean => {
    if (term.startsWith("not ")) return !matches(term.slice("not ".length));
    if (/^[A-FH-Z]@|[()\s]/.test(term)) throw new Error(cannot(`match the target ${term}`));
    return term.startsWith("G@") ? matchesGrain(grains, term.slice("G@".length)) : globMatcher(term)(id);
  };
  return expression.split(" or ").some((choice) => choice.split(" and ").every(matches));
}

export function isTargeted({ tgt, tgt_type }: Pick<Job, "tgt" | "tgt_type">, id: string, grains: Mapping): boolean {
  if (tgt_type === "list") return (typeof tgt === "string" ? tgt.split(",") : tgt).includes(id);
  if (tgt_type === "compound") return matchesCompound(String(tgt), id, grains);
  if (tgt_type === "pcre") return new RegExp(`^(?:${tgt})`).test(id);
  return tgt_type === "grain" ? matchesGrain(grains, String(tgt)) : globMatcher(String(tgt))(id);
}
