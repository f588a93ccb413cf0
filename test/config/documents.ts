import fc from "fast-check";

const LOOKALIKES =
  "yes No on ~ null 010 0x1f 1:30 3006.10 1e3 .inf 2024-01-02 << = - ? # a:b *a &a !a | > __proto__".split(" ");
const text = fc.oneof(
  fc.constantFrom(...LOOKALIKES),
  fc.string({ unit: fc.constantFrom(..."ab1_ .:#-/@+'\"\\\n\t\r") }),
  fc.string({ unit: "binary" }),
  fc.string({ minLength: 300, maxLength: 1100, size: "max" }),
);
const number = fc.oneof(fc.integer(), fc.double({ noNaN: true, noDefaultInfinity: true }));

/** Data such as a minion's configuration may hold, rich in text that looks like something else. */
export const documents = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, text, number, fc.boolean(), fc.constant(null), tie("list"), tie("mapping")),
  list: fc.array(tie("value"), { maxLength: 3 }),
  mapping: fc.array(fc.tuple(text, tie("value")), { maxLength: 4 }).map(Object.fromEntries),
})).mapping;
