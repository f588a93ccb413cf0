import type { Problem } from "../common/problem.js";
import type { Scalar } from "./tree.js";
import { CURLY_QUOTES, HAS_ODD_SPACE, JINJA, NO_BREAK_SPACE } from "./yaml-faults.js";

// Values that are good YAML, and still hardly what their writer meant.

/** What a web page or a word processor did to unquoted text. */
export function pastedCharacters({ text, bare, at }: Scalar, name: string): Problem | undefined {
  if (!bare) return undefined;
  const mistake = /^[‘’“”„]/.test(text) ? CURLY_QUOTES : HAS_ODD_SPACE.test(text) ? NO_BREAK_SPACE : undefined;
  return mistake && { ...mistake, at, message: `${name}: ${mistake.message}` };
}

/** These are handed to a shell or a template engine, for which braces may well be meant. */
const MAY_HOLD_BRACES = /^(?:userdata|script_|inline_script|preflight_cmds|post_deploy|deploy_command|start_action)/;

export function unrenderedJinja({ text, at, layer, sdb }: Scalar, name: string): Problem | undefined {
  if (layer === "map" || sdb || MAY_HOLD_BRACES.test(name) || !/\{\{ *\w[^{}]*\}\}|\{%-? *(?:if|for) /.test(text)) {
    return undefined;
  }
  return { ...JINJA, at, message: `${name}: ${JINJA.message}` };
}

/** Salt's typing turns 3006.10 into 3006.1, 0644 into 644, and the codes of Norway and Ontario into booleans. */
export function retypedValue({ text, value, bare, at }: Scalar, name: string, secret: boolean): Problem | undefined {
  if (!bare || value === null || typeof value === "string") return undefined;
  const lost = typeof value === "boolean" ? text === "NO" || text === "ON" : String(value) !== text;
  if (!lost) return undefined;
  const change = secret
    ? "is not read as the text that was written"
    : `is written ${text}, and Salt reads that as ${value}`;
  return { code: "retyped-value", at, message: `${name} ${change}.`, fix: "If it is meant as text, put it in quotes." };
}
