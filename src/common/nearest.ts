const LONGEST_COMPARED = 64;

/** How many characters must be added, dropped or changed to turn one word into the other. */
function distance(from: string, to: string): number {
  let costs = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (const [row, letter] of [...from].entries()) {
    const next = [row + 1];
    for (let at = 0; at < to.length; at++) {
      next.push(Math.min((next[at] ?? 0) + 1, (costs[at + 1] ?? 0) + 1, (costs[at] ?? 0) + Number(letter !== to[at])));
    }
    costs = next;
  }
  return costs[to.length] ?? 0;
}

/** The name that `typed` is most likely a slip for, if any is within `most` characters of it. */
export function nearest(typed: string, names: string[], most = Math.max(2, typed.length / 3)): string | undefined {
  if (typed.length > LONGEST_COMPARED) return undefined;
  const alike = names.filter((name) => Math.abs(name.length - typed.length) <= most);
  const costs = alike.map((name) => ({ name, cost: distance(typed.toLowerCase(), name.toLowerCase()) }));
  const [best] = costs.sort((a, b) => a.cost - b.cost);
  return best && best.cost <= most ? best.name : undefined;
}
