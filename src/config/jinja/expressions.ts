import { call, getAttribute, getItem } from "./access.js";
import { findFilter } from "./filters.js";
import { syntaxError, type Tokens } from "./lexer.js";
import { negate, OPERATORS, slice } from "./operators.js";
import type { Scope } from "./scope.js";
import { fail, nested, spend } from "./session.js";
import { findTest } from "./tests.js";
import {
  asDict,
  asText,
  type Callable,
  Dict,
  isTrue,
  itemsOf,
  NO_ELSE,
  NO_KEYWORDS,
  tuple,
  Undefined,
  type Value,
} from "./values.js";

/** Expressions are compiled straight to closures. */
export type Expression = (scope: Scope) => Value;
export type Arguments = (scope: Scope) => [args: Value[], keywords: ReadonlyMap<string, Value>];
export type Pipe = (value: Value, scope: Scope) => Value;
type Symbols = readonly (keyof typeof OPERATORS)[];

export const CONSTANTS = new Map<string, Value>(
  Object.entries({ true: true, True: true, false: false, False: false, none: null, None: null }),
);
const COMPARISONS: Symbols = ["==", "!=", "<", "<=", ">", ">=", "in"];
/** From loosest to tightest. */
const LEVELS: Symbols[] = [["+", "-"], ["~"], ["*", "/", "//", "%"], ["**"]];
const NO_ARGUMENTS: Arguments = () => [[], NO_KEYWORDS];
const none: Expression = () => null;

function evaluate(expression: Expression, scope: Scope): Value {
  spend(1);
  return expression(scope);
}

function evaluateAll(expressions: Expression[], scope: Scope): Value[] {
  spend(2 + expressions.length);
  return expressions.map((expression) => expression(scope));
}

/** An unknown filter or test is an error only if it is reached. */
function piped(find: () => Callable, given: Arguments): Pipe {
  let found: Callable | undefined;
  return (value, scope) => {
    found ??= find();
    const [args, keywords] = given(scope);
    return found([value, ...args], keywords);
  };
}

export class ExpressionParser {
  /** The variables read so far. A macro takes `caller`, `varargs` and `kwargs` only if it names them. */
  readonly namesRead: string[] = [];
  /** The parts of the call most recently read, for `{% call %}`. */
  lastCall: { whole: Expression; callee: Expression; given: Arguments } | undefined;

  constructor(readonly tokens: Tokens) {}

  /** An expression, or several with commas between, which make a tuple. */
  tuple(conditional = true): Expression {
    const { tokens } = this;
    const items = [this.expression(conditional)];
    if (!tokens.sees(",")) return items[0] ?? none;
    while (tokens.skip(",") && !["}}", "%}", ")"].some((end) => tokens.sees(end)))
      items.push(this.expression(conditional));
    return (scope) => tuple(evaluateAll(items, scope));
  }

  expression(conditional = true): Expression {
    return nested(() => {
      let result = this.#logic("or");
      while (conditional && this.tokens.skip("if")) {
        const [chosen, test] = [result, this.#logic("or")];
        const otherwise = this.tokens.skip("else") ? this.expression() : () => new Undefined(NO_ELSE, true);
        result = (scope) => (isTrue(evaluate(test, scope)) ? chosen(scope) : otherwise(scope));
      }
      return result;
    });
  }

  #logic(word: "or" | "and"): Expression {
    const operand = (): Expression => (word === "or" ? this.#logic("and") : this.#not());
    let result = operand();
    while (this.tokens.skip(word)) {
      const [left, right] = [result, operand()];
      result = (scope) => {
        const value = evaluate(left, scope);
        return isTrue(value) === (word === "or") ? value : right(scope);
      };
    }
    return result;
  }

  #not(): Expression {
    if (!this.tokens.skip("not")) return this.#comparison();
    const operand = nested(() => this.#not());
    return (scope) => !isTrue(evaluate(operand, scope));
  }

  #comparison(): Expression {
    const first = this.#binary(0);
    const links: [(a: Value, b: Value) => Value, Expression][] = [];
    for (;;) {
      const symbol = this.tokens.skip("not", "in") ? "not in" : COMPARISONS.find((one) => this.tokens.skip(one));
      if (!symbol) break;
      links.push([OPERATORS[symbol], this.#binary(0)]);
    }
    if (links.length === 0) return first;
    return (scope) => {
      let left = first(scope);
      return links.every(([holds, operand]) => {
        const previous = left;
        left = evaluate(operand, scope);
        return holds(previous, left);
      });
    };
  }

  #binary(level: number): Expression {
    const symbols = LEVELS[level];
    if (!symbols) return this.#filtered(this.#unary());
    let result = this.#binary(level + 1);
    for (;;) {
      const symbol = symbols.find((one) => this.tokens.skip(one));
      if (!symbol) return result;
      const [left, right, operate] = [result, this.#binary(level + 1), OPERATORS[symbol]];
      result = (scope) => operate(evaluate(left, scope), evaluate(right, scope));
    }
  }

  #unary(): Expression {
    const sign = ["-", "+"].find((one) => this.tokens.skip(one));
    if (!sign) return this.#postfix(this.#primary());
    const operand = nested(() => this.#unary());
    return (scope) => (sign === "-" ? negate(evaluate(operand, scope)) : negate(negate(evaluate(operand, scope))));
  }

  #primary(): Expression {
    const { tokens } = this;
    if (tokens.peek().kind === "name") return this.#variable(tokens.name());
    if (tokens.peek().kind === "literal") {
      let value = tokens.next().value ?? null;
      while (typeof value === "string" && typeof tokens.peek().value === "string") value += tokens.next().value;
      return () => value;
    }
    if (tokens.skip("(", ")")) return () => tuple([]);
    if (tokens.skip("(")) {
      const inner = this.tuple();
      tokens.expect(")");
      return inner;
    }
    if (tokens.skip("[")) {
      const items = tokens.list("]", () => this.expression());
      return (scope) => evaluateAll(items, scope);
    }
    if (!tokens.skip("{")) tokens.unexpected("a value");
    const pairs = tokens.list("}", () => {
      const key = this.expression();
      tokens.expect(":");
      return [key, this.expression()] as const;
    });
    return (scope) => new Dict(pairs.map(([key, value]) => [key(scope), value(scope)]));
  }

  #variable(name: string): Expression {
    const constant = CONSTANTS.get(name);
    if (constant !== undefined) return () => constant;
    this.namesRead.push(name);
    return (scope) => scope.get(name);
  }

  #postfix(start: Expression): Expression {
    for (let result = start; ; ) {
      if (this.tokens.skip(".")) result = this.#attribute(result);
      else if (this.tokens.skip("[")) result = this.#subscript(result);
      else if (this.tokens.sees("(")) result = this.#call(result);
      else return result;
    }
  }

  #attribute(owner: Expression): Expression {
    if (typeof this.tokens.peek().value === "bigint") {
      const index = this.tokens.next().value ?? null;
      return (scope) => getItem(evaluate(owner, scope), index);
    }
    const name = this.tokens.name();
    return (scope) => getAttribute(evaluate(owner, scope), name);
  }

  #subscript(owner: Expression): Expression {
    const { tokens } = this;
    const bound = (): Expression => (tokens.sees(":") || tokens.sees("]") ? none : this.expression());
    const from = tokens.sees(":") ? none : this.tuple();
    if (tokens.skip("]")) return (scope) => getItem(evaluate(owner, scope), from(scope));
    if (!tokens.skip(":")) tokens.unexpected('"]"');
    const to = bound();
    const step = tokens.skip(":") ? bound() : none;
    tokens.expect("]");
    return (scope) => slice(evaluate(owner, scope), from(scope), to(scope), step(scope));
  }

  #call(callee: Expression): Expression {
    const given = this.#arguments();
    const whole: Expression = (scope) => call(evaluate(callee, scope), ...given(scope));
    this.lastCall = { whole, callee, given };
    return whole;
  }

  #arguments(): Arguments {
    const { tokens } = this;
    if (!tokens.skip("(")) return NO_ARGUMENTS;
    const positional: Expression[] = [];
    const named = new Map<string, Expression>();
    const spread: { list?: Expression; dict?: Expression } = {};
    tokens.list(")", () => {
      const name = tokens.peek(1).text === "=" ? tokens.name() : undefined;
      if (name && !named.has(name) && tokens.skip("=")) named.set(name, this.expression());
      else if (!spread.dict && tokens.skip("**")) spread.dict = this.expression();
      else if (!spread.list && tokens.skip("*")) spread.list = this.expression();
      else if (named.size === 0 && !spread.list && !spread.dict) positional.push(this.expression());
      else syntaxError("An argument is repeated or out of order.", "Put named arguments last, each once.");
    });
    return (scope) => {
      const args = evaluateAll(positional, scope).concat(spread.list ? itemsOf(spread.list(scope)) : []);
      if (named.size === 0 && !spread.dict) return [args, NO_KEYWORDS];
      spend(6 + named.size * 2);
      const keywords = new Map([...named].map(([name, value]) => [name, value(scope)]));
      for (const [key, value] of spread.dict ? asDict(spread.dict(scope)).entries() : []) {
        if (keywords.has(asText(key))) fail(`The argument "${key}" is given twice.`);
        keywords.set(asText(key), value);
      }
      return [args, keywords];
    };
  }

  #filtered(start: Expression): Expression {
    for (let result = start; ; ) {
      const input = result;
      const pipe = this.tokens.skip("|") ? this.filter() : this.tokens.skip("is") ? this.#test() : undefined;
      if (!pipe) return result;
      result = (scope) => pipe(input(scope), scope);
    }
  }

  filter(): Pipe {
    const name = this.tokens.name();
    return piped(() => findFilter(name), this.#arguments());
  }

  #test(): Pipe {
    const { tokens } = this;
    const negated = tokens.skip("not");
    const name = tokens.name();
    const { kind, text } = tokens.peek();
    const bare =
      kind === "name" ? !["else", "or", "and"].includes(text) : kind === "literal" || text === "[" || text === "{";
    const argument = bare && this.#postfix(this.#primary());
    const test = piped(
      () => findTest(name),
      argument ? (scope) => [[argument(scope)], NO_KEYWORDS] : this.#arguments(),
    );
    return negated ? (value, scope) => !test(value, scope) : test;
  }
}
