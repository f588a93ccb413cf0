import { LIMITS } from "./limits.js";

// Counts machines without parsing, to refuse a runaway file before it takes seconds and gigabytes. A count that falls
// short does no harm, as the readers of maps and rosters count again.

export type MachineFile = "map" | "roster";

/** A bracket that opens the whole file, or the value of one of its top-level keys. */
const TOP_BRACKET = /^(?:--- +)?(?:[\w"'][^\n:]*(:)\s+)?(?:&\S+\s+)?(?=[[{])/gm;
const IN_BRACKETS = new RegExp(
  [
    /(?<skipped>(?<=\s)#[^\n]*|[&!][^\s,[\]{}]*)/,
    /(?<mark>[,:[\]{}])/,
    /".*?(?<!\\)(?:\\\\)*(?:"|$)|'[^']*'?/,
    /\S[^\n#,:[\]{}]*/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gs",
);

export function lineOfExcessMachine(kind: MachineFile, text: string): number | undefined {
  if (text.length < LIMITS.machines) return undefined;
  for (const offsets of [byIndentation(kind, text), byBrackets(kind, text)]) {
    let count = 0;
    for (const offset of offsets) if (++count > LIMITS.machines) return text.slice(0, offset).split("\n").length;
  }
  return undefined;
}

function* byIndentation(kind: MachineFile, text: string): Generator<number> {
  let level: number | undefined;
  for (const { 1: indent = "", 2: dash, index } of text.matchAll(/^( *)(?:(- )|[\w"'])/gm)) {
    const depth = indent.length + (dash ? 1 : 0);
    level = kind === "roster" ? 0 : depth === 0 ? undefined : (level ?? depth);
    if (depth === level) yield index;
  }
}

/** A roster's machines are the items that lie under no key, and a map's those under one. */
function* byBrackets(kind: MachineFile, text: string): Generator<number> {
  const wanted = kind === "roster" ? 0 : 1;
  const [starts, tokens] = [new RegExp(TOP_BRACKET), new RegExp(IN_BRACKETS)];
  for (let start = starts.exec(text); start; start = starts.exec(text)) {
    // For each open bracket, how many keys it lies under.
    const open: number[] = [];
    let previous = start[1] ?? "";
    tokens.lastIndex = starts.lastIndex;
    do {
      const token = tokens.exec(text);
      if (!token || open.length > LIMITS.nesting) return;
      const { skipped, mark = "" } = token.groups ?? {};
      if (skipped) continue;
      if (mark === "[" || mark === "{") open.push((open.at(-1) ?? 0) + Number(previous === ":"));
      else if (mark === "]" || mark === "}") open.pop();
      else if (!mark && open.at(-1) === wanted && /[,[{]/.test(previous)) yield token.index;
      previous = mark;
    } while (open.length > 0);
    starts.lastIndex = tokens.lastIndex;
  }
}
