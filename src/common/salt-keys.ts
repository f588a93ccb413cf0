import { createHash, createPublicKey, generateKeyPair, type KeyObject } from "node:crypto";
import { availableParallelism } from "node:os";
import { promisify } from "node:util";
import pLimit from "p-limit";
import { registerSecret } from "./secrets.js";

/** PEM text in the forms that Salt reads: PKCS#1 for the private half, SPKI for the public. */
export interface KeyPair {
  publicKey: string;
  privateKey: string;
}

// Node's pool has four threads, which file and DNS work need too.
const keyMakers = pLimit(Math.min(3, availableParallelism()));

export function makeKeyPair(bits: number, signal: AbortSignal): Promise<KeyPair> {
  return keyMakers(async () => {
    signal.throwIfAborted();
    const pair = await promisify(generateKeyPair)("rsa", {
      modulusLength: Math.max(bits, 2048),
      publicKeyEncoding: { type: "spki", format: "pem" },
      privateKeyEncoding: { type: "pkcs1", format: "pem" },
    });
    registerSecret(pair.privateKey);
    // Salt 3006 compares pending keys as exact text, and writes its own with no final newline.
    return { publicKey: pair.publicKey.trimEnd(), privateKey: pair.privateKey };
  });
}

export function publicHalf(privateKey: string | KeyObject): string {
  return createPublicKey(privateKey).export({ type: "spki", format: "pem" }).toString().trimEnd();
}

/** The fingerprint that `salt-key -f` shows: a digest of the base64 lines, each with its newline. */
export function fingerprint(publicKey: string, hashType = "sha256"): string {
  const body = publicKey
    .split(/\r?\n/)
    .filter((line) => line.trim() !== "")
    .slice(1, -1);
  const digest = createHash(hashType)
    .update(body.map((line) => `${line}\n`).join(""))
    .digest("hex");
  return digest.replace(/(..)(?!$)/g, "$1:");
}

/** Why Salt could not use `id` as a minion id, or `undefined` if it can. */
export function minionIdFault(id: string): string | undefined {
  if (id.trim() === "") return "it is empty";
  if (id.startsWith(".")) return "Salt's key listings hide ids that start with a dot";
  if (/[/\\]/.test(id)) return "it holds a slash or a backslash";
  if (/\p{Cc}/u.test(id)) return "it holds a control character";
  if (id !== id.trim()) return "it starts or ends with a space";
  if (Buffer.byteLength(id) > 255) return "it is longer than the 255 bytes of a file name";
  return undefined;
}

/** Whether two PEM texts hold the same public key, however each is wrapped. */
export function sameKey(one: string | undefined, other: string | undefined): boolean {
  if (one === undefined || other === undefined) return false;
  if (one.replace(/\s/g, "") === other.replace(/\s/g, "")) return true;
  try {
    return createPublicKey(one).equals(createPublicKey(other));
  } catch {
    // Text that is no key equals no key.
    return false;
  }
}
