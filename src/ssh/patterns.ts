/** OpenSSH's wildcards: `*` and `?`. A regular expression would take exponential time over many stars. */
export function matchesWildcard(text: string, pattern: string): boolean {
  let [at, from, star, resume] = [0, 0, -1, 0];
  while (at < text.length) {
    if (pattern[from] === "*") [star, resume] = [from++, at];
    else if (pattern[from] === "?" || pattern[from] === text[at]) [at, from] = [at + 1, from + 1];
    else if (star >= 0) [at, from] = [++resume, star + 1];
    else return false;
  }
  return !/[^*]/.test(pattern.slice(from));
}

/** True if some pattern matches, and none that starts with `!` does. Case does not count. */
export function matchesList(text: string, patterns: readonly string[]): boolean {
  const matching = patterns.filter((item) => matchesWildcard(text.toLowerCase(), item.replace(/^!/, "").toLowerCase()));
  return matching.length > 0 && !matching.some((item) => item.startsWith("!"));
}
