import { isSecretName, registerSecret, urlPasswords } from "../common/secrets.js";
import { eachScalar, type Node, type Scalar } from "./tree.js";

const SHORTEST_MASKED = 4;
const NOT_A_SECRET = /^(?:use-instance-role-credentials$|sdb:\/\/)/;

export function holdsSecret({ text, value }: Scalar): boolean {
  return value !== null && text !== "" && !NOT_A_SECRET.test(text);
}

/** Schemas mark their own secrets. This finds those in `minion`, `script_env` and the like, by name or inside a URL. */
export function registerSecretsIn(root: Node): void {
  eachScalar(root, (node, name) => {
    if (typeof node.value !== "boolean" && isSecretName(name) && holdsSecret(node)) registerLikelySecret(node.text);
    else urlPasswords(node.text).forEach(registerLikelySecret);
  });
}

/** A short value or a boolean is masked only as a setting, or no message would be legible. */
export function registerLikelySecret(text: string): void {
  if (text.length >= SHORTEST_MASKED && !/^(?:true|false)$/i.test(text)) registerSecret(text);
}
