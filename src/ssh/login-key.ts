import { createPublicKey, generateKeyPairSync, type KeyObject, randomBytes } from "node:crypto";
import { registerSecret } from "../common/secrets.js";

export interface LoginKey {
  /** In OpenSSH's own format. */
  privateKey: string;
  /** One line of `authorized_keys`. */
  publicKey: string;
}

const TYPE = "ssh-ed25519";
const COMMENT = "saltern";

/** A new ed25519 key. Its private half is registered as a secret. */
export function makeLoginKey(): LoginKey {
  // About one in 200 of the keys that ssh2 makes is malformed, so Node makes them.
  const key = toOpenSsh(generateKeyPairSync("ed25519").privateKey);
  registerSecret(key.privateKey);
  return key;
}

/** An ed25519 key in the only form that ssh2 reads. PROTOCOL.key in OpenSSH's source describes it. */
export function toOpenSsh(key: KeyObject): LoginKey {
  // Both DER forms end with the 32 raw bytes.
  const seed = key.export({ type: "pkcs8", format: "der" }).subarray(-32);
  const point = createPublicKey(key).export({ type: "spki", format: "der" }).subarray(-32);
  const blob = strings(TYPE, point);
  const check = randomBytes(4);
  const secret = Buffer.concat([check, check, blob, strings(Buffer.concat([seed, point]), COMMENT)]);
  const padding = Buffer.from([1, 2, 3, 4, 5, 6, 7]).subarray(0, (8 - (secret.length % 8)) % 8);
  const file = Buffer.concat([
    Buffer.from("openssh-key-v1\0"),
    strings("none", "none", ""),
    uint32(1),
    strings(blob, Buffer.concat([secret, padding])),
  ]);
  const lines = file.toString("base64").replace(/.{1,70}/g, "$&\n");
  return {
    privateKey: `-----BEGIN OPENSSH PRIVATE KEY-----\n${lines}-----END OPENSSH PRIVATE KEY-----\n`,
    publicKey: `${TYPE} ${blob.toString("base64")} ${COMMENT}`,
  };
}

function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

function strings(...values: (string | Buffer)[]): Buffer {
  return Buffer.concat(values.flatMap((value) => [uint32(Buffer.byteLength(value)), Buffer.from(value)]));
}
