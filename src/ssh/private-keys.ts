import { createPrivateKey, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import type { ParsedKey } from "ssh2";
import { codeOf, messageOf, SalternError } from "../common/errors.js";
import { registerSecret } from "../common/secrets.js";
import { loadSsh2 } from "./library.js";
import { toOpenSsh } from "./login-key.js";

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
  const ssh2 = await loadSsh2();
  if (text.includes("PRIVATE KEY-----")) registerSecret(text);
  try {
    // A key that was pasted into a CI variable often has Windows line ends, or blank lines around it.
    const tidy = text.replaceAll("\r\n", "\n").trim();
    const isPkcs8 = /-----BEGIN (ENCRYPTED )?PRIVATE KEY-----/.test(tidy);
    const key = ssh2.parseKey(isPkcs8 ? fromPkcs8(tidy, passphrase) : tidy, passphrase);
    if (key instanceof Error) throw key;
    if (!key.isPrivateKey()) throw new Error("it holds a public key");
    return withQuickSigning(key);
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

/** ssh2 decodes the key's PEM text for every signature, which costs more than the signing. */
function withQuickSigning(key: ParsedKey): ParsedKey {
  if (key.type !== "ssh-ed25519" && key.type !== "ssh-rsa") return key;
  const decoded = createPrivateKey(key.getPrivatePEM());
  const usualHash = key.type === "ssh-rsa" ? "sha1" : null;
  key.sign = (data, hash) => sign(hash || usualHash, Buffer.from(data), decoded);
  return key;
}

/** ssh2 reads no PKCS#8. */
function fromPkcs8(text: string, passphrase = ""): string {
  const key = createPrivateKey({ key: text, passphrase });
  if (key.asymmetricKeyType === "ed25519") return toOpenSsh(key).privateKey;
  return key.export({ type: key.asymmetricKeyType === "ec" ? "sec1" : "pkcs1", format: "pem" }).toString();
}
