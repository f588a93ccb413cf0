import type { Position } from "../../common/problem.js";
import { call } from "./access.js";
import type { Expression } from "./expressions.js";
import { syntaxError } from "./lexer.js";
import { capture, type Parser, type Tag } from "./parser.js";
import { str } from "./print.js";
import { Scope } from "./scope.js";
import { fail, nested, spend } from "./session.js";
import { type Callable, Dict, PyObject, tuple, Undefined, type Value } from "./values.js";

interface Parameter {
  name: string;
  fallback: Expression | undefined;
}

function parameterList(parser: Parser): Parameter[] {
  const { tokens } = parser;
  tokens.expect("(");
  return tokens.list(")", () => ({
    name: parser.variableName(),
    fallback: tokens.skip("=") ? parser.expression() : undefined,
  }));
}

/** Puts the arguments into `scope`. `reads` holds the special names that the body uses. */
function bind(
  macro: string,
  parameters: Parameter[],
  reads: string[],
  scope: Scope,
  args: Value[],
  keywords: Map<string, Value>,
): void {
  const take = (name: string): Value | undefined => {
    const value = keywords.get(name);
    keywords.delete(name);
    return value;
  };
  const missing = parameters.filter(({ name }, index) => {
    const value = index < args.length ? args[index] : take(name);
    scope.set(name, value === undefined ? new Undefined(`The macro "${macro}" was given no "${name}".`) : value);
    return value === undefined;
  });
  if (reads.includes("caller"))
    scope.set("caller", take("caller") ?? new Undefined(`"${macro}" was not run by {% call %}.`));
  if (reads.includes("kwargs")) scope.set("kwargs", new Dict(keywords));
  else if (keywords.size > 0)
    fail(`The macro "${macro}" takes no argument "${[...keywords.keys()][0]}".`, "Correct the call.");
  if (reads.includes("varargs")) scope.set("varargs", tuple(args.slice(parameters.length)));
  else if (args.length > parameters.length)
    fail(`The macro "${macro}" takes at most ${parameters.length} arguments.`, "Correct the call.");
  for (const { name, fallback } of missing) if (fallback) scope.set(name, fallback(scope));
}

function macroBody(parser: Parser, at: Position, name: string, parameters: Parameter[], end: string): Expression {
  const start = parser.namesRead.length;
  const body = parser.withLoop(false, () => parser.block(at, end));
  const reads = ["caller", "kwargs", "varargs"].filter(
    (special) => parser.namesRead.includes(special, start) && !parameters.some((one) => one.name === special),
  );
  return (outer) => {
    const run: Callable = (args, keywords) =>
      nested(() => {
        spend(6);
        const scope = new Scope(outer);
        bind(name, parameters, reads, scope, args, new Map(keywords));
        return capture(body, scope);
      });
    // The macro keeps its scope alive.
    spend(12);
    return new PyObject("macro", { call: run, attribute: (wanted) => (wanted === "name" ? name : undefined) });
  };
}

export const macroTag: Tag = (parser, at) => {
  const name = parser.variableName();
  const macro = macroBody(parser, at, name, parameterList(parser), "endmacro");
  return (scope) => scope.set(name, macro(scope));
};

export const callTag: Tag = (parser, at) => {
  const parameters = parser.tokens.sees("(") ? parameterList(parser) : [];
  const expression = parser.expression();
  const { lastCall } = parser;
  if (lastCall?.whole !== expression) return syntaxError("{% call %} needs a call.", "Write {% call name(...) %}.");
  const caller = macroBody(parser, at, "caller", parameters, "endcall");
  return (scope, out) => {
    const [args, keywords] = lastCall.given(scope);
    out.write(str(call(lastCall.callee(scope), args, new Map(keywords).set("caller", caller(scope)))), at);
  };
};
