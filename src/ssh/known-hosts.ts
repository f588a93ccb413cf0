import { createHash, createHmac } from "node:crypto";
import { matchesList } from "./patterns.js";

/** Keys are `type base64`. */
export interface KnownKeys {
  trusted: string[];
  revoked: string[];
}

/** The text form of a key as it is sent, which starts with its own type. */
export function keyText(blob: Buffer): string {
  const type = blob.length < 4 ? "" : blob.toString("latin1", 4, 4 + blob.readUInt32BE(0));
  return `${type} ${blob.toString("base64")}`;
}

/** `type base64` from a line that may go on with a comment, or `undefined` if it holds no key. */
export function keyIn(line: string): string | undefined {
  const [type, data = ""] = line.trim().split(/\s+/);
  const key = keyText(Buffer.from(data, "base64"));
  return type && key === `${type} ${data}` ? key : undefined;
}

/** As `ssh-keygen -l` shows it. */
export function fingerprintOf(key: string): string {
  const [type, data = ""] = key.split(" ");
  return `${type} SHA256:${createHash("sha256").update(data, "base64").digest("base64").replace(/=+$/, "")}`;
}

/** `undefined` for a key of another type. */
export function rsaBitsOf(key: string): number | undefined {
  if (!key.startsWith("ssh-rsa ")) return undefined;
  // The type, the exponent and the modulus, each after its length.
  const blob = Buffer.from(key.slice("ssh-rsa ".length), "base64");
  const exponentAt = 4 + "ssh-rsa".length;
  const modulus =
    blob.length < exponentAt + 4 ? "" : blob.toString("hex", exponentAt + 8 + blob.readUInt32BE(exponentAt));
  return BigInt(`0x0${modulus}`).toString(2).length;
}

export function knownHostsName(host: string, port: number): string {
  return (port === 22 ? host : `[${host}]:${port}`).toLowerCase();
}

/** What a `known_hosts` file says of these names. Like OpenSSH, it passes over lines that it cannot read. */
export function lookUpKnownHosts(text: string, names: readonly string[]): KnownKeys {
  const found: KnownKeys = { trusted: [], revoked: [] };
  for (const line of text.split("\n")) {
    const words = line.trim().split(/\s+/);
    const marker = words[0]?.startsWith("@") ? words.shift() : undefined;
    const [hosts = "", ...rest] = words;
    if (hosts.startsWith("#") || !names.some((name) => covers(hosts, name))) continue;
    const key = keyIn(rest.join(" "));
    if (key && marker === "@revoked") found.revoked.push(key);
    if (key && !marker) found.trusted.push(key);
  }
  return found;
}

function covers(hosts: string, name: string): boolean {
  if (!hosts.startsWith("|")) return matchesList(name, hosts.split(","));
  const [, version, salt = "", hash] = hosts.split("|");
  return version === "1" && createHmac("sha1", Buffer.from(salt, "base64")).update(name).digest("base64") === hash;
}
