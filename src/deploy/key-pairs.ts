import { createPrivateKey } from "node:crypto";
import { ConfigError } from "../common/errors.js";
import { type KeyPair, publicHalf, sameKey } from "../common/salt-keys.js";
import type { MachineSpec } from "../config/config.js";

const SETTINGS = { minion: ["priv_key", "pub_key"], master: ["master_pem", "master_pub"] } as const;

// Parsing a key takes about a millisecond, and a map may give one key to many machines.
const halves = new Map<string, string | undefined>();

function rsaHalf(privateKey: string): string | undefined {
  try {
    const key = createPrivateKey(privateKey);
    return key.asymmetricKeyType === "rsa" ? publicHalf(key) : undefined;
  } catch {
    // OpenSSL's own words ("DECODER routines::unsupported") would tell the user less than ours.
    return undefined;
  }
}

/** The pair that the settings supply, if they do. Throws a `ConfigError` for one that Salt could not use. */
export function suppliedPair(spec: MachineSpec, role: keyof typeof SETTINGS): KeyPair | undefined {
  const [secret, open] = SETTINGS[role];
  const [privateKey, publicKey] = [spec.settings[secret], spec.settings[open]];
  if (privateKey === undefined && publicKey === undefined) return undefined;
  const fault = (setting: string, message: string, fix: string): ConfigError =>
    new ConfigError({ code: "bad-key", at: spec.positionOf(setting), message, fix });
  if (privateKey === undefined) throw fault(open, `${open} is set without ${secret}.`, "Set both, or neither.");
  if (!halves.has(privateKey)) halves.set(privateKey, rsaHalf(privateKey));
  const half = halves.get(privateKey);
  if (!half) {
    const fix = `Give the key's own text, not its path, as a block: "${secret}: |".`;
    throw fault(secret, `${secret} is not an unencrypted RSA private key in PEM form.`, fix);
  }
  if (publicKey === undefined || sameKey(publicKey, half)) return { privateKey, publicKey: publicKey ?? half };
  throw fault(open, `${open} is not the public half of ${secret}.`, `Correct it, or leave ${open} out.`);
}
