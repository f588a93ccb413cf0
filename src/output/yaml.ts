import { Document, Scalar, visit } from "yaml";
import { terminalSafeJson, UNPRINTABLE } from "./text.js";

/** Strings that only double quotes keep harmless and on one line. */
const NEEDS_ESCAPES = new RegExp(`${UNPRINTABLE.source}|[\\n\\t\\ufeff\\ufffe\\uffff]|##(?:vso)?\\[`);
/** Bare, PyYAML would read these as something other than text, or a CI runner as a command. */
const NEEDS_QUOTES = /^(?:=$|<<$|::|[-+.]?\d[\d_:.+-]*$)/;

/** YAML 1.1, as Salt reads it. A negative indent gives flow style on one line. */
export function yaml(data: unknown, indent = 2): string {
  const document = new Document(data, {
    version: "1.1",
    sortMapEntries: true,
    aliasDuplicateObjects: false,
    // With the merge tag, the text `<<` would be written bare.
    merge: false,
    customTags: (tags) => tags.filter((tag) => typeof tag === "string" || !tag.tag.endsWith(":merge")),
  });
  visit(document, {
    Scalar(_, node): void {
      if (typeof node.value !== "string") return;
      const isAddress = /^\d+(?:\.\d+){3}$/.test(node.value);
      if (NEEDS_ESCAPES.test(node.value)) node.type = Scalar.QUOTE_DOUBLE;
      else if (NEEDS_QUOTES.test(node.value) && !isAddress) node.type = Scalar.QUOTE_SINGLE;
      else if (indent < 0 && /[?:]/.test(node.value)) node.type = Scalar.QUOTE_SINGLE;
    },
  });
  const text = document.toString({
    collectionStyle: indent < 0 ? "flow" : "any",
    indent: indent > 1 && indent < 10 ? indent : 2,
    indentSeq: false,
    lineWidth: 0,
    singleQuote: true,
    doubleQuotedAsJSON: true,
    flowCollectionPadding: false,
    directives: false,
  });
  return terminalSafeJson(text);
}
