import { generateKeyPairSync, type KeyObject } from "node:crypto";
import sshpk from "sshpk";
import { registerSecret } from "../common/secrets.js";

export interface LoginKey {
  /** In OpenSSH's own format. */
  privateKey: string;
  /** One line of `authorized_keys`. */
  publicKey: string;
}

/** A new ed25519 key. Its private half is registered as a secret. */
export function makeLoginKey(): LoginKey {
  // About one in 200 of the keys that ssh2 makes is malformed, so Node makes them.
  const key = toOpenSsh(generateKeyPairSync("ed25519").privateKey);
  registerSecret(key.privateKey);
  return key;
}

export function toOpenSsh(key: KeyObject): LoginKey {
  const converted = sshpk.parsePrivateKey(key.export({ type: "pkcs8", format: "pem" }), "pkcs8");
  converted.comment = "saltern";
  return { privateKey: converted.toString("openssh"), publicKey: converted.toPublic().toString("ssh") };
}
