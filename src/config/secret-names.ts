import { registerSecret } from "../common/secrets.js";
import type { Node, Scalar } from "./tree.js";

// Schemas mark their own secrets. These are for what no schema describes: `minion`, `script_env`, other drivers' keys.
const SECRET_NAME =
  /(?:^|[._-])(?:pass|passwd|password|passphrase|secret|token|apikey|(?:api|secret|access|license|priv)[._-]?key)$/i;
const SHORTEST_MASKED = 4;
const NOT_A_SECRET = /^(?:use-instance-role-credentials$|sdb:\/\/)/;

export function isSecretName(name: string): boolean {
  return SECRET_NAME.test(name);
}

export function holdsSecret({ text, value }: Scalar): boolean {
  return value !== null && text !== "" && !NOT_A_SECRET.test(text);
}

/** Has every value under a name such as `password` masked from now on. */
export function registerSecretsIn(node: Node, name = ""): void {
  if (node.kind === "table") for (const [key, { value }] of node.entries) registerSecretsIn(value, key);
  else if (node.kind === "list") for (const item of node.items) registerSecretsIn(item, name);
  else if (typeof node.value !== "boolean" && isSecretName(name) && holdsSecret(node)) registerLikelySecret(node.text);
}

/** A short value or a boolean is masked only as a setting, or no message would be legible. */
export function registerLikelySecret(text: string): void {
  if (text.length >= SHORTEST_MASKED && !/^(?:true|false)$/i.test(text)) registerSecret(text);
}
