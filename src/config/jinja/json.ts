import { unicodeEscape } from "../../common/escapes.js";
import { bounded } from "./operators.js";
import { floatText, repr, substitute } from "./print.js";
import { fail, joinText, nested, repeatText, spend } from "./session.js";
import { asInt, asText, Dict, isTuple, itemsOf, sorted, type Value, wrongType } from "./values.js";

/** Python's `json.dumps`, leaving characters beyond ASCII as they are. */
export function dumpJson(root: Value, sortKeys: boolean, indent: Value): string {
  const unit = indent === null || typeof indent === "string" ? indent : repeatText(" ", asInt(indent));
  const wrap = (open: string, parts: string[], close: string, margin: string): string => {
    if (unit === null || parts.length === 0) return open + joinText(parts, ", ") + close;
    return `${open}\n${margin}${unit}${joinText(parts, `,\n${margin}${unit}`)}\n${margin}${close}`;
  };
  const dump = (value: Value, margin: string): string => {
    spend(3);
    if (typeof value === "string") return JSON.stringify(asText(value));
    if (typeof value === "number" && Number.isFinite(value)) return floatText(value);
    if (typeof value === "bigint") return repr(value);
    if (typeof value !== "object" || value === null) return String(value);
    const inner = (item: Value): string => nested(() => dump(item, margin + (unit ?? "")));
    if (Array.isArray(value) || isTuple(value)) return wrap("[", itemsOf(value).map(inner), "]", margin);
    if (!(value instanceof Dict)) return wrongType(value, "data that JSON can hold");
    const entries = sortKeys ? sorted(value.entries(), ([key]) => key) : value.entries();
    const keyText = (key: Value): string =>
      typeof key === "string" ? key : isTuple(key) ? wrongType(key, "a JSON key") : inner(key);
    return wrap(
      "{",
      entries.map(([key, item]) => `${inner(keyText(key))}: ${inner(item)}`),
      "}",
      margin,
    );
  };
  return dump(root, "");
}

export const escapeForHtml = (json: string): string => substitute(json, /[<>&'\x7f-\uffff]/g, unicodeEscape);

/** `JSON.parse` alone would lose the order of numeric keys, large integers, and 1.0 against 1. */
export function loadJson(text: string): Value {
  spend(text.length);
  try {
    JSON.parse(text);
  } catch {
    fail("The text is not valid JSON.", "Check its quotes, commas and brackets.");
  }
  const tokens = text.matchAll(/"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s,:[\]{}]+/g);
  const next = (): string => tokens.next().value?.[0] ?? "";
  const read = (token: string): Value => {
    spend(4);
    if (token !== "[" && token !== "{")
      return /^-?\d+$/.test(token) ? bounded(BigInt(token.slice(0, 400))) : JSON.parse(token);
    const result = token === "[" ? ([] as Value[]) : new Dict();
    return nested(() => {
      for (let item = next(); item !== "]" && item !== "}"; item = next()) {
        if (result instanceof Dict) result.set(read(item), read(next()));
        else result.push(read(item));
      }
      return result;
    });
  };
  return read(next());
}
