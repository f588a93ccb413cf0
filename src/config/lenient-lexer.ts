import { Lexer } from "yaml";

type Step = (this: Internals) => Generator<string, unknown>;
/** Private to the `yaml` package, which is bundled at an exact version. A test fails if they change. */
type Internals = { indentNext: number } & Record<"parseFlowCollection" | "parseQuotedScalar", Step>;

/** Like Salt's loader, and unlike the YAML standard, it ignores indentation between brackets and between quotes. */
export function lenientLexer(): Lexer {
  const lexer = new Lexer();
  const internals = lexer as unknown as Internals;
  for (const name of ["parseFlowCollection", "parseQuotedScalar"] as const) {
    const strict = internals[name];
    internals[name] = function* () {
      const { indentNext } = this;
      this.indentNext = 0;
      const next = yield* strict.call(this);
      this.indentNext = indentNext;
      return next;
    };
  }
  return lexer;
}
