import { createHash } from "node:crypto";

/** Random choices that the seed fixes. */
export function dice(seed) {
  let rolls = 0;
  const next = () => createHash("sha256").update(`${seed}/${rolls++}`).digest().readUInt32BE() / 2 ** 32;
  const pick = (list) => list[Math.floor(next() * list.length)];
  return {
    pick,
    chance: (odds) => next() < odds,
    below: (limit) => Math.floor(next() * limit),
    weighted: (weights) => pick(Object.entries(weights).flatMap(([key, weight]) => Array(weight).fill(key))),
  };
}
