import { ConfigError } from "../../common/errors.js";
import { globMatcher, isGlob, splitGlobs } from "../../common/glob.js";
import type { Problem } from "../../common/problem.js";

/** The names that one target means: itself, else what it matches as a glob, else the one full name that it is short for. */
export function namesFor(target: string, names: readonly string[]): string[] {
  if (names.includes(target)) return [target];
  if (isGlob(target)) return names.filter(globMatcher(target));
  const longer = [...new Set(names.filter((name) => name.startsWith(`${target}.`)))];
  if (longer.length <= 1) return longer;
  throw new ConfigError({
    code: "ambiguous-target",
    message: `"${target}" is short for more than one machine: ${longer.join(", ")}.`,
    fix: "Give the full name.",
  });
}

function some(names: readonly string[]): string {
  const distinct = [...new Set(names)];
  if (distinct.length === 0) return "There are no machines to choose from.";
  return `Choose from ${distinct.slice(0, 12).join(", ")}${distinct.length > 12 ? ", ..." : "."}`;
}

/**
 * The items that `names` picks (all, if there are none), less those in `exclude`. Both are checked against the whole
 * list before either is applied, and one that matches nothing is an error.
 */
export function pick<T extends { name: string }>(
  items: readonly T[],
  { names = [], exclude = [] }: { names?: string[]; exclude?: string[] },
): T[] {
  const all = items.map(({ name }) => name);
  const problems: Problem[] = [];
  const resolve = (targets: string[], kind: string): Set<string> => {
    const found = targets.flatMap((target) => {
      const parts = all.includes(target) ? [target] : splitGlobs(target);
      return parts.flatMap((part) => {
        const matches = namesFor(part, all);
        if (matches.length > 0) return matches;
        problems.push({ code: "no-match", message: `The ${kind} "${part}" matches no machine.`, fix: some(all) });
        return [];
      });
    });
    return new Set(found);
  };
  const [wanted, unwanted] = [resolve(names, "target"), resolve(exclude, "exclusion")];
  if (problems.length > 0) throw new ConfigError(problems);
  return items.filter(({ name }) => (names.length === 0 || wanted.has(name)) && !unwanted.has(name));
}
