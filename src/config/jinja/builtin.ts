import { fail, spend } from "./session.js";
import type { Callable, Value } from "./values.js";

export type Table = ReadonlyMap<string, Callable>;

/** Makes a function that takes Python-style arguments. `signature` is like `indent(text, width?)`. */
export function builtin(signature: string, body: (...args: Value[]) => Value): Callable {
  const parameters = signature.slice(signature.indexOf("(")).match(/\w+\??/g) ?? [];
  const names = parameters.map((parameter) => parameter.replace("?", ""));
  const required = parameters.filter((parameter) => !parameter.endsWith("?")).length;
  const wrong = (problem: string): never => fail(`${problem} for ${signature}.`, "Correct the arguments.");
  return (args, keywords) => {
    spend(3);
    if (args.length > names.length) wrong("Too many arguments");
    const bound = keywords.size > 0 ? [...args] : args;
    for (const [name, value] of keywords) {
      const index = names.indexOf(name);
      if (index < args.length) wrong(`Unknown or repeated argument "${name}"`);
      bound[index] = value;
    }
    for (let index = 0; index < required; index++) if (bound[index] === undefined) wrong(`No "${names[index]}"`);
    return body(...bound);
  };
}

/** Keys are signatures, with any aliases first: `d|default(value, fallback?)`. `variadic` functions bind their own. */
export function table(
  fixed: Record<string, (...args: Value[]) => Value>,
  variadic: Record<string, Callable> = {},
): Table {
  const functions = new Map(Object.entries(variadic));
  for (const [signature, body] of Object.entries(fixed)) {
    const [names = "", parameters] = signature.split("(");
    for (const name of names.split("|")) functions.set(name, builtin(`${name}(${parameters}`, body));
  }
  return functions;
}
