import { syntaxError } from "./lexer.js";
import { capture, type Jump, type Statement, type Tag } from "./parser.js";
import { Scope } from "./scope.js";
import { fail, nested, session, spend } from "./session.js";
import { type Callable, equals, isTrue, iterate, PyObject, Undefined, type Value } from "./values.js";

/** Items are filtered only as they are needed, since the filter may read what the loop's body changes. */
class Loop {
  index = -1;
  readonly #kept: Value[] = [];
  #lastSeen: Value = null;

  constructor(
    private readonly source: Iterator<Value>,
    private readonly keeps: (item: Value) => boolean,
    private readonly depth: number,
  ) {}

  item(index: number): Value | undefined {
    while (this.#kept.length <= index) {
      const { done, value } = this.source.next();
      if (done) break;
      spend(1);
      if (this.keeps(value)) this.#kept.push(value);
    }
    return this.#kept[index];
  }

  get #length(): number {
    this.item(Infinity);
    return this.#kept.length;
  }

  #neighbour(index: number): Value {
    const item = this.item(index);
    return item === undefined ? new Undefined("The loop has no item there.") : item;
  }

  readonly #cycle: Callable = (args) =>
    args.length > 0 ? (args[this.index % args.length] ?? null) : fail("loop.cycle() needs some values.");

  readonly #changed: Callable = (args) => {
    const previous = this.#lastSeen;
    this.#lastSeen = args;
    return !equals(previous, args);
  };

  static readonly ATTRIBUTES = new Map<string, (loop: Loop) => Value>([
    ["index", (loop) => BigInt(loop.index + 1)],
    ["index0", (loop) => BigInt(loop.index)],
    ["revindex", (loop) => BigInt(loop.#length - loop.index)],
    ["revindex0", (loop) => BigInt(loop.#length - loop.index - 1)],
    ["first", (loop) => loop.index === 0],
    ["last", (loop) => loop.item(loop.index + 1) === undefined],
    ["length", (loop) => BigInt(loop.#length)],
    ["depth", (loop) => BigInt(loop.depth + 1)],
    ["depth0", (loop) => BigInt(loop.depth)],
    ["previtem", (loop) => loop.#neighbour(loop.index - 1)],
    ["nextitem", (loop) => loop.#neighbour(loop.index + 1)],
    ["cycle", (loop) => new PyObject("method", { call: loop.#cycle })],
    ["changed", (loop) => new PyObject("method", { call: loop.#changed })],
  ]);
}

export const forTag: Tag = (parser, at) => {
  const { tokens } = parser;
  const assign = parser.target();
  tokens.expect("in");
  const items = parser.tuple(false);
  const filter = tokens.skip("if") ? parser.expression() : undefined;
  const recursive = tokens.skip("recursive");
  const start = parser.namesRead.length;
  const body = parser.withLoop(true, () => parser.body(at, "else", "endfor"));
  // An included file sees `loop` only if the body names it too.
  const hasLoop = recursive || parser.namesRead.includes("loop", start);
  const otherwise = tokens.name() === "else" ? parser.block(at, "endfor") : undefined;

  const over =
    (source: Value, depth: number): Statement =>
    (scope, out) => {
      const scopeFor = (item: Value): Scope => {
        session.at = at;
        const inner = new Scope(scope);
        assign(inner, item);
        return inner;
      };
      spend(10);
      const loop = new Loop(iterate(source), (item) => !filter || isTrue(filter(scopeFor(item))), depth);
      const again: Callable = ([children = null]) => nested(() => capture(over(children, depth + 1), scope));
      const variable = new PyObject("loop", {
        attribute: (name) => Loop.ATTRIBUTES.get(name)?.(loop),
        call: recursive ? again : undefined,
      });
      // Jinja runs `else` unless some pass reached the end of the body.
      let finishedOne = false;
      for (let item = loop.item(++loop.index); item !== undefined; item = loop.item(++loop.index)) {
        const inner = scopeFor(item);
        if (hasLoop) inner.set("loop", variable);
        const jump = body(inner, out);
        if (jump === "break") break;
        finishedOne ||= !jump;
      }
      return finishedOne ? undefined : otherwise?.(new Scope(scope), out);
    };
  return (scope, out) => over(items(scope), 0)(scope, out);
};

export function jumpTag(jump: Jump): Tag {
  return (parser) =>
    parser.inLoop ? () => jump : syntaxError(`{% ${jump} %} is outside a loop.`, "Move it into one, or remove it.");
}
