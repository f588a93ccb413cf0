/** A test for names, by Python's `fnmatch`: `*`, `?`, `[a-z]` and `[!a-z]`. */
export function globMatcher(pattern: string): (name: string) => boolean {
  const pieces = pattern.match(/\[!?.[^\]]*\]|./gs) ?? [];
  // Follows every way to match at once, where a regular expression could backtrack without end.
  return (name) => {
    let ends = [0];
    for (const piece of pieces) {
      const [first] = ends;
      if (first === undefined) return false;
      if (piece === "*") ends = Array.from({ length: name.length - first + 1 }, (_, more) => first + more);
      else ends = ends.filter((end) => end < name.length && fits(piece, name.charAt(end))).map((end) => end + 1);
    }
    return ends.includes(name.length);
  };
}

function fits(piece: string, character: string): boolean {
  if (piece.length === 1) return piece === "?" || piece === character;
  const negated = piece[1] === "!";
  const ranges = [...piece.slice(negated ? 2 : 1, -1).matchAll(/(.)(?:-(.))?/gs)];
  return ranges.some(([, low = "", high = low]) => low <= character && character <= high) !== negated;
}

export function isGlob(text: string): boolean {
  return /[*?[]/.test(text);
}

/** The items of a comma-separated list. A comma inside a glob's brackets is part of the glob. */
export function splitGlobs(list: string): string[] {
  return list.split(/,(?![^[]*\])/).map((item) => item.trim());
}
