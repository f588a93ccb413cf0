import { sign, verify } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type KeyPair, makeKeyPair, publicHalf } from "../common/salt-keys.js";
import type { Options, Role } from "./options.js";

/** A daemon's own key pair from `pki_dir`, made on first use. */
export async function ownKeys(options: Options, role: Role): Promise<KeyPair> {
  const privateFile = join(options.pki_dir, `${role}.pem`);
  const publicFile = join(options.pki_dir, `${role}.pub`);
  mkdirSync(options.pki_dir, { recursive: true, mode: 0o700 });
  if (!existsSync(privateFile)) {
    const pair = await makeKeyPair(options.keysize, new AbortController().signal);
    writeFileSync(privateFile, pair.privateKey, { mode: 0o400 });
    writeFileSync(publicFile, pair.publicKey);
  }
  const privateKey = readFileSync(privateFile, "utf8");
  if (!existsSync(publicFile)) writeFileSync(publicFile, publicHalf(privateKey));
  return { privateKey, publicKey: readFileSync(publicFile, "utf8") };
}

export function signText(text: string, privateKey: string): string {
  return sign("sha256", Buffer.from(text), privateKey).toString("base64");
}

export function isSignedBy(publicKey: string, text: string, signature: string): boolean {
  return verify("sha256", Buffer.from(text), publicKey, Buffer.from(signature, "base64"));
}
