import type { Position } from "../../common/problem.js";
import { unpack } from "./collection-methods.js";
import { CONSTANTS, ExpressionParser } from "./expressions.js";
import { syntaxError, type Tokens } from "./lexer.js";
import { Output } from "./output.js";
import { str } from "./print.js";
import type { Scope } from "./scope.js";
import { fail, nested, session, spend, unsupported } from "./session.js";
import { PyObject, type Value } from "./values.js";

export type Jump = "break" | "continue";
// biome-ignore lint/suspicious/noConfusingVoidType: most statements return nothing
export type Statement = (scope: Scope, out: Output) => Jump | void;
export type Assignment = (scope: Scope, value: Value) => void;
/** Reads the rest of a tag, from after its name to just before its last `%}`. */
export type Tag = (parser: Parser, at: Position) => Statement;

export interface Template {
  run: Statement;
  /** Names that the template imported, which it does not pass on. */
  imported: ReadonlySet<string>;
}

export function capture(body: Statement, scope: Scope): string {
  spend(6);
  const { at } = session;
  const out = new Output();
  if (body(scope, out)) unsupported("`break` or `continue` inside a set or filter block", "Move it out of the block.");
  session.at = at;
  return out.text();
}

export class Parser extends ExpressionParser {
  readonly imported = new Set<string>();
  inLoop = false;

  constructor(
    tokens: Tokens,
    private readonly tags: ReadonlyMap<string, Tag>,
  ) {
    super(tokens);
  }

  template(): Template {
    return { run: this.#statements([]), imported: this.imported };
  }

  /** Closes the current tag and reads up to the `{%` of one of `ends`, leaving that name to be read. */
  body(opened: Position, ...ends: string[]): Statement {
    this.tokens.skip(":");
    this.tokens.expect("%}");
    const body = nested(() => this.#statements(ends));
    if (this.tokens.skip("{%")) return body;
    session.at = opened;
    return syntaxError("This block is never closed.", `Add {% ${ends.at(-1)} %}.`);
  }

  /** A body with only one way to end. */
  block(opened: Position, end: string): Statement {
    const body = this.body(opened, end);
    this.tokens.expect(end);
    return body;
  }

  withLoop<T>(inLoop: boolean, read: () => T): T {
    const outer = this.inLoop;
    this.inLoop = inLoop;
    const result = read();
    this.inLoop = outer;
    return result;
  }

  #statements(ends: string[]): Statement {
    const { tokens } = this;
    const steps: { at: Position; run: Statement }[] = [];
    while (tokens.peek().kind !== "eof" && !ends.some((end) => tokens.sees("{%", end))) {
      const { kind, text, at } = tokens.next();
      const run: Statement =
        kind === "text" ? (_, out) => out.write(text, at, true) : text === "{{" ? this.#print(at) : this.#tag(at, ends);
      steps.push({ at, run });
    }
    return (scope, out) => {
      for (const { at, run } of steps) {
        session.at = at;
        spend(1);
        const jump = run(scope, out);
        if (jump) return jump;
      }
      return undefined;
    };
  }

  #print(at: Position): Statement {
    const value = this.tuple();
    this.tokens.expect("}}");
    return (scope, out) => out.write(str(value(scope)), at);
  }

  #tag(at: Position, ends: string[]): Statement {
    const name = this.tokens.name();
    const tag = this.tags.get(name);
    if (!tag && /^(end|else$|elif$)/.test(name)) {
      syntaxError(
        `{% ${name} %} does not belong here.`,
        ends.length > 0 ? `The open block ends with {% ${ends.at(-1)} %}.` : "Remove it, or open its block.",
      );
    }
    const statement = (tag ?? unsupported(`The tag {% ${name} %}`))(this, at);
    this.tokens.expect("%}");
    return statement;
  }

  variableName(): string {
    const name = this.tokens.name();
    return CONSTANTS.has(name) ? syntaxError(`"${name}" cannot be set.`, "Choose another name.") : name;
  }

  /** What stands left of `=` or `in`. */
  target(): Assignment {
    const first = this.#singleTarget();
    if (!this.tokens.sees(",")) return first;
    const parts = [first];
    while (this.tokens.skip(",") && !this.tokens.sees(")")) parts.push(this.#singleTarget());
    return (scope, value) => {
      for (const [index, item] of unpack(value, parts.length).entries()) parts[index]?.(scope, item);
    };
  }

  #singleTarget(): Assignment {
    if (this.tokens.skip("(")) {
      const inner = nested(() => this.target());
      this.tokens.expect(")");
      return inner;
    }
    const name = this.variableName();
    if (!this.tokens.skip(".")) return (scope, value) => scope.set(name, value);
    const attribute = this.tokens.name();
    return (scope, value) => {
      const owner = scope.get(name);
      if (owner instanceof PyObject && owner.parts.assign) owner.parts.assign(attribute, value);
      else fail(`"${name}" is not a namespace.`, "Make it with namespace(), or change a dict with update().");
    };
  }
}
