import { isSecretName, registerSecret, urlPasswords } from "../common/secrets.js";
import type { Node, Scalar } from "./tree.js";

const SHORTEST_MASKED = 4;
const NOT_A_SECRET = /^(?:use-instance-role-credentials$|sdb:\/\/)/;

export function holdsSecret({ text, value }: Scalar): boolean {
  return value !== null && text !== "" && !NOT_A_SECRET.test(text);
}

/** Schemas mark their own secrets. This finds those in `minion`, `script_env` and the like, by name or inside a URL. */
export function registerSecretsIn(node: Node, name = ""): void {
  if (node.kind === "table") for (const [key, { value }] of node.entries) registerSecretsIn(value, key);
  else if (node.kind === "list") for (const item of node.items) registerSecretsIn(item, name);
  else if (typeof node.value !== "boolean" && isSecretName(name) && holdsSecret(node)) registerLikelySecret(node.text);
  else for (const password of urlPasswords(node.text)) registerLikelySecret(password);
}

/** A short value or a boolean is masked only as a setting, or no message would be legible. */
export function registerLikelySecret(text: string): void {
  if (text.length >= SHORTEST_MASKED && !/^(?:true|false)$/i.test(text)) registerSecret(text);
}
