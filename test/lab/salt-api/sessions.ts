import { randomBytes } from "node:crypto";
import { isMapping, type Mapping } from "../../../src/common/data.js";
import { globMatcher } from "../../../src/common/glob.js";
import { cannot } from "../../../src/sandbox/exit.js";
import type { Options } from "../../../src/sandbox/options.js";
import { HttpError } from "./http-error.js";

export interface Session {
  token: string;
  /** Seconds since the epoch. */
  start: number;
  expire: number;
  user: string;
  eauth: string;
  perms: unknown[];
}

/** Logins by the `sharedsecret` and `auto` backends, with the permissions in `external_auth`. */
export class Sessions {
  readonly #options: Options;
  readonly #byToken = new Map<string, Session>();

  constructor(options: Options) {
    this.#options = options;
  }

  logIn({ username, password, eauth }: Mapping): Session {
    const backends = this.#options.external_auth;
    const users = isMapping(backends) ? backends[String(eauth)] : undefined;
    if (users && eauth !== "auto" && eauth !== "sharedsecret") throw new HttpError(401, cannot(`use eauth ${eauth}`));
    const known = eauth === "auto" || (password !== undefined && password === this.#options.sharedsecret);
    const entries = Object.entries(isMapping(users) ? users : {});
    const perms = entries.filter(([glob]) => globMatcher(glob)(String(username))).flatMap(([, granted]) => granted);
    if (!known || perms.length === 0) throw new HttpError(401, "Could not authenticate using provided credentials");
    const start = Date.now() / 1000;
    const expire = start + Number(this.#options.token_expire ?? 43_200);
    const token = randomBytes(20).toString("hex");
    const session = { token, start, expire, user: String(username), eauth: String(eauth), perms };
    this.#byToken.set(token, session);
    return session;
  }

  find(token: unknown): Session {
    const session = this.#byToken.get(String(token));
    if (!session || hasExpired(session)) throw new HttpError(401, "No permission -- see authorization schemes");
    return session;
  }
}

export function hasExpired({ expire }: Session): boolean {
  return expire <= Date.now() / 1000;
}

/** Knows patterns of functions, `@wheel` and `@runner`, and lists of patterns under those two. Not limits by target. */
export function permits({ perms }: Session, client: string, fun: string): boolean {
  const matches = (pattern: unknown): boolean => typeof pattern === "string" && new RegExp(`^(?:${pattern})`).test(fun);
  if (client === "local") return perms.some(matches);
  return perms.some(
    (entry) => entry === `@${client}` || (isMapping(entry) && [entry[`@${client}`]].flat().some(matches)),
  );
}
