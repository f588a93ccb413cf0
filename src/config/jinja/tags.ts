import type { Position } from "../../common/problem.js";
import type { Expression, Pipe } from "./expressions.js";
import { findFilter } from "./filters.js";
import { forTag, jumpTag } from "./loops.js";
import { callTag, macroTag } from "./macros.js";
import { type Assignment, capture, type Parser, type Statement, type Tag } from "./parser.js";
import { Scope } from "./scope.js";
import { session, spend } from "./session.js";
import { asText, isTrue, NO_KEYWORDS } from "./values.js";

const ifTag: Tag = (parser, opened) => {
  const { tokens } = parser;
  const branches: { at: Position; test: Expression; body: Statement }[] = [];
  do branches.push({ at: session.at, test: parser.tuple(false), body: parser.body(opened, "elif", "else", "endif") });
  while (tokens.skip("elif"));
  const otherwise = tokens.name() === "else" ? parser.block(opened, "endif") : undefined;
  return (scope, out) => {
    for (const { at, test, body } of branches) {
      session.at = at;
      spend(1);
      if (isTrue(test(scope))) return body(scope, out);
    }
    return otherwise?.(scope, out);
  };
};

/** The text of a block, passed through `pipes` and any further `| filter`. */
function filteredBlock(parser: Parser, at: Position, end: string, pipes: Pipe[] = []): Expression {
  while (parser.tokens.skip("|")) pipes.push(parser.filter());
  const body = parser.block(at, end);
  return (outer) => {
    const scope = new Scope(outer);
    return pipes.reduce<ReturnType<Pipe>>((value, pipe) => pipe(value, scope), capture(body, scope));
  };
}

const setTag: Tag = (parser, at) => {
  const assign = parser.target();
  const value = parser.tokens.skip("=") ? parser.tuple() : filteredBlock(parser, at, "endset");
  return (scope) => assign(scope, value(scope));
};

const filterTag: Tag = (parser, at) => {
  const value = filteredBlock(parser, at, "endfilter", [parser.filter()]);
  return (scope, out) => out.write(asText(value(scope)), at);
};

const withTag: Tag = (parser, at) => {
  const { tokens } = parser;
  const bindings: [Assignment, Expression][] = [];
  while (!tokens.sees("%}")) {
    if (bindings.length > 0) tokens.expect(",");
    const assign = parser.target();
    tokens.expect("=");
    bindings.push([assign, parser.expression()]);
  }
  const body = parser.block(at, "endwith");
  return (outer, out) => {
    const scope = new Scope(outer);
    for (const [assign, value] of bindings) assign(scope, value(outer));
    return body(scope, out);
  };
};

const doTag: Tag = (parser) => {
  const value = parser.tuple();
  return (scope) => void value(scope);
};

function loadTag(filter: string): Tag {
  return (parser, at) => {
    parser.tokens.expect("as");
    const assign = parser.target();
    const value = filteredBlock(parser, at, "endload", [(text) => findFilter(filter)([text], NO_KEYWORDS)]);
    return (scope) => assign(scope, value(scope));
  };
}

/** The tags that read no other file. */
export const TAGS: Record<string, Tag> = {
  if: ifTag,
  for: forTag,
  break: jumpTag("break"),
  continue: jumpTag("continue"),
  set: setTag,
  with: withTag,
  do: doTag,
  filter: filterTag,
  macro: macroTag,
  call: callTag,
  load_yaml: loadTag("load_yaml"),
  load_json: loadTag("load_json"),
  load_text: loadTag("load_text"),
};
