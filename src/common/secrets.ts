import { unescape as percentDecoded } from "node:querystring";

export const MASK = "********";

/** Shorter secrets are masked only as whole words, or a password such as `a` would blot out every message. */
const SHORTEST_INSIDE_WORDS = 4;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?-----END [A-Z ]*PRIVATE KEY-----/g;

/** The password in `scheme://user:password@host`. One that is not escaped runs to the last `@`. */
const URL_PASSWORD = /(:\/\/[^\s/:"'<>]*:)(?!\d+[?#])([^\s/"<>]+)(?=@)/g;

/** How a name ends, whatever stands before: `PGPASSWORD`, `clientSecret`, `secret_id`, `ldap.bindpw`. */
const SECRET_ENDING =
  /(?:passw(?:or)?d|passphrase|bindpw|secret|token|(?:api|secret|access|license|priv|auth|encryption)[._-]?key|secret[._-]?(?:id|key[._-]?base))$/i;
/** These count only as a word of their own: `db_pass`, `MYSQL_PWD`, `s3.key` and `STRIPE_KEY`, but not `bypass` or `PWD`. */
const SECRET_WORDS = [/(?:^|[._-])pass$|[._-](?:pwd|pw)$|\.key$/i, /(?<!PUB|PUBLIC)_KEY$|_AUTH$/];

// One list for the process: whoever reads a secret registers it, and whoever writes text masks it.
const secrets = new Set<string>();
// A run may hold thousands of keys, so their lines are looked up rather than searched for.
const keyLines = new Set<string>();
let pattern: RegExp | undefined;

/** Whether a setting or variable of this name is taken to hold a secret, though no schema says so. */
export function isSecretName(name: string): boolean {
  return [SECRET_ENDING, ...SECRET_WORDS].some((pattern) => pattern.test(name));
}

/** The passwords of the URLs in `text`, as written and decoded. */
export function urlPasswords(text: string): string[] {
  return [...text.matchAll(URL_PASSWORD)].flatMap(([, , password = ""]) => [password, percentDecoded(password)]);
}

/** From now on `mask` hides this value. Each line counts by itself, since output is handled line by line. */
export function registerSecret(value: string | undefined): void {
  if (!value) return;
  const lines = value.split(/[\r\n]+/).map((line) => line.trim());
  if (value.includes("PRIVATE KEY-----")) {
    for (const line of lines) if (/^[A-Za-z0-9+/=]{16,}$/.test(line)) keyLines.add(line);
    return;
  }
  for (const line of lines) {
    if (!line || secrets.has(line)) continue;
    for (const form of [line, JSON.stringify(line).slice(1, -1), line.replaceAll("'", "'\\''")]) secrets.add(form);
    pattern = undefined;
  }
}

function secretsPattern(): RegExp {
  const forms = [...secrets].sort((a, b) => b.length - a.length);
  const sources = forms.map((form) => {
    const literal = form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
    return form.length < SHORTEST_INSIDE_WORDS ? `(?<![\\w.-])${literal}(?![\\w-])` : literal;
  });
  return new RegExp(sources.join("|"), "g");
}

export function mask(text: string): string {
  let masked = text.includes("PRIVATE KEY-----") ? text.replace(PRIVATE_KEY, MASK) : text;
  if (masked.includes("://")) masked = masked.replace(URL_PASSWORD, `$1${MASK}`);
  if (keyLines.size > 0) masked = masked.replace(/[A-Za-z0-9+/=]{16,}/g, maskKeyLines);
  if (secrets.size === 0) return masked;
  pattern ??= secretsPattern();
  return masked.replace(pattern, MASK);
}

/** A run of base64 may be one line of a key, follow an escaped newline, or be a key with its newlines taken out. */
function maskKeyLines(run: string): string {
  const starts = [run, run.slice(1), run.slice(0, 64), run.slice(0, 70), run.slice(-64)];
  return starts.some((line) => keyLines.has(line)) ? MASK : run;
}

/** A copy of JSON-like data with every string masked. Keys are names, and stay. */
export function maskDeep<T>(value: T): T {
  if (typeof value === "string") return mask(value) as T;
  if (Array.isArray(value)) return value.map(maskDeep) as T;
  if (value === null || typeof value !== "object" || value instanceof Date || value instanceof Number) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, maskDeep(item)])) as T;
}

/** How much of the end of an unfinished line could be the start of a secret. */
export function longestSecret(): number {
  let longest = 80;
  for (const secret of secrets) longest = Math.max(longest, secret.length);
  return longest;
}
