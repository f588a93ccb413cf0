import { builtin } from "./builtin.js";
import { update } from "./collection-methods.js";
import { bounded } from "./operators.js";
import { str } from "./print.js";
import { Scope } from "./scope.js";
import { fail, refuse, session, spend, unsupported } from "./session.js";
import { asInt, asText, type Callable, Dict, fromData, PyObject, Series, type Value } from "./values.js";

const MAX_RANGE = 1_000_000;
const callable = (call: Callable): PyObject => new PyObject("function", { call });
const wholeNumber = (value: Value): bigint => (typeof value === "bigint" ? value : BigInt(asInt(value)));

function range(...args: Value[]): Value {
  const [start = 0n, stop = 0n, step = 1n] = (args.length === 1 ? [0n, ...args] : args).map(wholeNumber);
  if (step === 0n) fail("The step of range() cannot be 0.");
  const length = Math.max(0, Number((stop - start + step - (step > 0 ? 1n : -1n)) / step));
  if (length > MAX_RANGE) refuse("A range has more than 1,000,000 items.");
  spend(length * 3);
  return new Series(
    "range",
    Array.from({ length }, (_, index) => bounded(start + BigInt(index) * step)),
  );
}

const namespace: Callable = (args, keywords) => {
  const values = update(new Dict(), args, keywords);
  return new PyObject("namespace", {
    attribute: (name) => values.get(name),
    assign: (name, value) => values.set(name, value),
  });
};

function joiner(separator: Value = ", "): Value {
  let calls = 0;
  return callable(() => (calls++ === 0 ? "" : separator));
}

const cycler: Callable = (items) => {
  let at = 0;
  const current = (): Value => items[at % items.length] ?? null;
  const next = builtin("next()", () => items[at++ % items.length] ?? null);
  if (items.length === 0) fail("cycler() needs some values.");
  return new PyObject("cycler", {
    attribute: (name) => (name === "next" ? callable(next) : name === "current" ? current() : unsupported(name)),
  });
};

const environGet = builtin("environ.get(key, default?)", (key, fallback) => {
  spend(20);
  const name = asText(key);
  session.variablesRead.add(name);
  const value = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
  // CI systems pass a variable that they lack as an empty one.
  if (!value && fallback === undefined) session.variablesUnset.add(name);
  return value ?? (fallback === undefined ? "" : fallback);
});

/** `salt['environ.get']` or `salt.environ.get`. */
function saltFunctions(prefix: string): PyObject {
  const attribute = (name: string): Value => {
    const full = prefix + name;
    if (!full.includes(".")) return saltFunctions(`${full}.`);
    if (full === "environ.get") return callable(environGet);
    return unsupported(
      `salt['${full}']`,
      "Only salt['environ.get'] is. Pass the value in an environment variable or a file for import_yaml.",
    );
  };
  return new PyObject("Salt module", { attribute });
}

export function globalScope(context: object): Scope {
  const functions: Record<string, Callable> = {
    range: builtin("range(start, stop?, step?)", range),
    dict: (args, keywords) => update(new Dict(), args, keywords),
    namespace,
    cycler,
    joiner: builtin("joiner(sep?)", joiner),
    raise: builtin("raise(msg)", (message) => fail(str(message), "The template stopped itself with raise().")),
  };
  const scope = new Scope();
  for (const [name, call] of Object.entries(functions)) scope.set(name, callable(call));
  for (const name of ["lipsum", "odict", "ifelse", "show_full_context"]) {
    scope.set(
      name,
      callable(() => unsupported(`${name}()`)),
    );
  }
  scope.set("self", new PyObject("template", { attribute: () => unsupported("`self`") }));
  scope.set("salt", saltFunctions(""));
  for (const [name, value] of Object.entries(context)) if (value !== undefined) scope.set(name, fromData(value));
  return scope;
}
