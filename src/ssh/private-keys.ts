import { createPrivateKey } from "node:crypto";
import { readFileSync } from "node:fs";
import type { ParsedKey } from "ssh2";
import { codeOf, messageOf, SalternError } from "../common/errors.js";
import { registerSecret } from "../common/secrets.js";

/** Private key files. Each is parsed once, since unlocking one is slow by design. */
export class PrivateKeys {
  readonly #parsed = new Map<string, Promise<ParsedKey>>();

  async load(file: string, passphrase: string | undefined): Promise<ParsedKey> {
    const text = readKeyFile(file);
    const id = `${passphrase}\0${text}`;
    const key = this.#parsed.get(id) ?? parseKey(file, text, passphrase);
    this.#parsed.set(id, key);
    return key;
  }
}

function readKeyFile(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (cause) {
    if (codeOf(cause) === "ENOENT") {
      throw new SalternError("key-file-missing", `The key file ${file} does not exist.`, { fix: "Correct its path." });
    }
    throw new SalternError("key-file-unreadable", `The key file ${file} cannot be read: ${messageOf(cause)}.`, {
      fix: "Name a file that this user may read.",
    });
  }
}

async function parseKey(file: string, text: string, passphrase: string | undefined): Promise<ParsedKey> {
  const { default: ssh2 } = await import("ssh2");
  if (text.includes("PRIVATE KEY-----")) registerSecret(text);
  try {
    // A key that was pasted into a CI variable often has Windows line ends, or blank lines around it.
    const tidy = text.replaceAll("\r\n", "\n").trim();
    const isPkcs8 = /-----BEGIN (ENCRYPTED )?PRIVATE KEY-----/.test(tidy);
    const key = ssh2.utils.parseKey(isPkcs8 ? await fromPkcs8(tidy, passphrase) : tidy, passphrase);
    if (key instanceof Error) throw key;
    if (!key.isPrivateKey()) throw new Error("it holds a public key");
    return key;
  } catch (cause) {
    if (!/ENCRYPTED/.test(text) && !/passphrase/i.test(messageOf(cause))) {
      throw new SalternError("key-file-invalid", `${file} is no usable private key: ${messageOf(cause)}.`, {
        fix: "Name an RSA, ECDSA or ed25519 private key, in OpenSSH, PEM or PKCS#8 form.",
      });
    }
    const fault = passphrase ? "key_passphrase does not unlock it" : "no passphrase is set";
    throw new SalternError("key-passphrase", `The key ${file} is encrypted, and ${fault}.`, {
      fix: "Set key_passphrase, or add the key to an agent and use ssh_agent: true in its place.",
    });
  }
}

/** ssh2 reads no PKCS#8. */
async function fromPkcs8(text: string, passphrase = ""): Promise<string> {
  const { toOpenSsh } = await import("./login-key.js");
  return toOpenSsh(createPrivateKey({ key: text, passphrase })).privateKey;
}
