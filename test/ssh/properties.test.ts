import { execFileSync } from "node:child_process";
import fc from "fast-check";
import ssh2 from "ssh2";
import { expect, test } from "vitest";
import { mask } from "../../src/common/secrets.js";
import { lookUpKnownHosts } from "../../src/ssh/known-hosts.js";
import { makeLoginKey } from "../../src/ssh/login-key.js";
import { MarkReader } from "../../src/ssh/marks.js";
import { matchesWildcard } from "../../src/ssh/patterns.js";
import { quote, sh } from "../../src/ssh/quote.js";

const seed = 2024;
const madeOf = (...units) => fc.string({ unit: fc.constantFrom(...units) });
const KEY = makeLoginKey().publicKey.split(" ", 2).join(" ");

test("any text, quoted once or twice, reaches a real sh as itself", () => {
  const text = fc.oneof(madeOf(..."'\"\\$`!*?~#;&|<>(){} \t\n\r-=a", "$(id)"), fc.string({ unit: "binary" }));
  const words = fc.array(
    text.filter((word) => !word.includes("\0")),
    { minLength: 20, maxLength: 60 },
  );
  const arrives = (sent) => {
    const command = sh`printf '%s\\000' ${sent}`;
    const output = execFileSync("sh", { input: `${command}\neval ${quote(command)}`, encoding: "utf8" });
    expect(output.split("\0")).toEqual([...sent, ...sent, ""]);
  };
  fc.assert(fc.property(words, arrives), { seed, numRuns: 40 });
  expect(() => quote("a\0b")).toThrow(/NUL/);
});

test("damaged known_hosts lines neither hide a good line nor vouch for a host that they do not name", () => {
  const pieces = ["|1|", "|", "@revoked ", "@cert-authority ", "@", "#", " ", "\r", "\n", ",", "!", "[", "]:22", "\0"];
  const junk = madeOf(...pieces, "db", "AAAA", "////", "ssh-ed25519 ", ` ${KEY}`, ` ${KEY.slice(0, 17)}`);
  const holds = (before, after) => {
    expect(lookUpKnownHosts(before + after, ["web"])).toEqual({ trusted: [], revoked: [] });
    expect(lookUpKnownHosts(`${before}\ndb,WEB ${KEY} note\r\n${after}`, ["web"]).trusted).toEqual([KEY]);
    for (const key of lookUpKnownHosts(`web ${after}`, ["web"]).trusted) expect(key).toMatch(/^\S+ [\w+/=]+$/);
  };
  fc.assert(fc.property(junk, junk, holds), { seed, numRuns: 1000 });
});

test.each([
  `w*,!web ${KEY}`,
  `@cert-authority web ${KEY}`,
  `#web ${KEY}`,
  `[web]:2222 ${KEY}`,
  `web ssh-rsa ${KEY.slice(12)}`,
])("known_hosts line %# vouches for nothing", (line) => expect(lookUpKnownHosts(line, ["web"]).trusted).toEqual([]));

test("wildcards match as their regular expression does", () => {
  const agrees = (text, pattern) =>
    matchesWildcard(text, pattern) === new RegExp(`^${pattern.replaceAll("?", ".").replaceAll("*", ".*")}$`).test(text);
  fc.assert(fc.property(madeOf("a", "b"), madeOf("a", "b", "*", "?"), agrees), { seed, numRuns: 2000 });
});

test("a mark is found wherever the chunks end", () => {
  const text = madeOf("_", "_t", "_ta", "x");
  const splits = (before, after, size) => {
    const [reader, seen] = [new MarkReader(), ["", "", ""]];
    const found = (value) => {
      seen[1] = value;
      reader.rest((chunk) => (seen[2] += chunk));
    };
    reader.until("_tag", (chunk) => (seen[0] += chunk), found, 3);
    const bytes = Buffer.from(`${before}_tag007${after}`);
    for (let at = 0; at < bytes.length; at += size) reader.write(bytes.subarray(at, at + size));
    expect(seen).toEqual([before, "007", after]);
  };
  fc.assert(fc.property(text, text, fc.integer({ min: 1, max: 12 }), splits), { seed, numRuns: 500 });
});

test("every login key can be read back, signs for its public half, and is masked", () => {
  for (let count = 0; count < 100; count++) {
    const { privateKey, publicKey } = makeLoginKey();
    const signature = ssh2.utils.parseKey(privateKey).sign("text");
    expect(ssh2.utils.parseKey(publicKey).verify("text", signature)).toBe(true);
    expect(mask(privateKey.split("\n")[3])).toBe("********");
  }
});
