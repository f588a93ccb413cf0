import type { Mapping } from "../../common/data.js";

export function keyedBy<Thing>(things: Thing[], keyOf: (thing: Thing) => unknown): Mapping {
  return Object.fromEntries(things.map((thing) => [keyOf(thing), thing]));
}

/** For names that need not be unique. A later thing of one name, or one with no name, is shown as `NAME (ID)`. */
export function byName<Thing extends { name: string; id?: string | number }>(
  things: Thing[],
  show = (thing: Thing): unknown => thing,
): Mapping {
  const named = new Map<string, unknown>();
  for (const thing of things) {
    named.set(thing.name && !named.has(thing.name) ? thing.name : `${thing.name} (${thing.id})`, show(thing));
  }
  return Object.fromEntries(named);
}
