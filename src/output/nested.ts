import { isMapping } from "../common/data.js";
import { repr, sortedEntries, splitLines } from "./python.js";
import { type Paint, UNPRINTABLE } from "./text.js";

function visible(text: string): string {
  return text.replace(UNPRINTABLE, "?").replaceAll("\n", "?");
}

function* draw(value: unknown, indent: number, prefix: string, paint: Paint): Generator<string> {
  const margin = " ".repeat(indent);
  if (typeof value === "string") {
    for (const [index, line] of splitLines(value).entries()) {
      yield margin + paint("green", (index === 0 ? prefix : " ".repeat(prefix.length)) + visible(line));
    }
  } else if (Array.isArray(value)) {
    for (const item of value) {
      const isNested = Array.isArray(item) || isMapping(item);
      if (isNested) yield margin + paint("green", "|_");
      yield* draw(item, isNested ? indent + 2 : indent, isMapping(item) ? "" : "- ", paint);
    }
  } else if (isMapping(value)) {
    if (indent > 0) yield margin + paint("cyan", "----------");
    for (const [key, item] of sortedEntries(value)) {
      yield `${margin}${paint("cyan", visible(key))}:`;
      yield* draw(item, indent + 4, "", paint);
    }
  } else {
    yield margin + paint("brightYellow", prefix + repr(value));
  }
}

/** Salt's default outputter. */
export function nested(data: unknown, paint: Paint, indent = 0): string {
  return [...draw(data, indent, "", paint)].join("\n");
}
