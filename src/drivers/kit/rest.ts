import pLimit from "p-limit";
import { isMapping, type Mapping } from "../../common/data.js";
import type { Reporter } from "../../common/events.js";
import { type HttpReply, type HttpRequest, httpRequest } from "../../common/http.js";
import { VERSION } from "../../common/version.js";
import { abortable, seconds } from "../../common/wait.js";
import { CloudError } from "./errors.js";
import { type Intent, withIntent } from "./intent.js";
import { Pacer, type RateLimit } from "./pace.js";
import { noReply, type Refusal, refusal, strangeReply, type Wording } from "./rest-errors.js";
import { retrying } from "./retry.js";

/** The most that one reply may take. A short `api_timeout` lowers it, to no less than a sixth. */
const REPLY_MS = 60_000;
/** A wrong address should not take minutes to report. */
const UNREACHABLE_MS = 5000;
/** An hourly limit may take an hour to lift. */
const THROTTLED_MS = 3_900_000;
const WORTH_A_NOTICE_MS = 10_000;
const RELISTINGS = 5;

type Headers = Record<string, string>;

export interface RestOptions extends Wording, Pick<HttpRequest, "ca" | "tls"> {
  /** What each path is appended to. A whole URL may stand in place of a path, as from a service catalogue. */
  url: string;
  /** `api_timeout`: how long a failing call is retried. */
  apiMs: number;
  report: Reporter;
  /** Asked for before each attempt, so it can log in. */
  headers?(signal: AbortSignal): Headers | Promise<Headers>;
  /** Called when a call is refused as `cloud-credentials`. Drop the session here; the call is then tried once more. */
  onExpired?(): void;
  /** Reads a reply that is not 2xx. `body` is its JSON, or empty. `undefined` if the reply is not the API's own. */
  readError(body: Mapping, reply: HttpReply): Refusal | undefined;
  /** Default: go until the cloud says stop, and then all wait. */
  rateLimit?: RateLimit;
}

export interface RestCall {
  signal: AbortSignal;
  /** A list repeats its key, and `undefined` is left out. */
  query?: Mapping;
  /** Text is sent as it is, with the `content-type` of `headers`; `URLSearchParams` as a form; the rest as JSON. */
  body?: unknown;
  headers?: Headers;
  intent?: Intent;
  /** A POST that may be sent again after a lost reply, such as one that only reads. Other methods always may. */
  repeatable?: boolean;
  /** For how long a refusal that will pass, such as "not found" for a thing just made, is retried. */
  patience?(error: CloudError): number | undefined;
  /** What to call it in messages. Default: its method and path. */
  what?: string;
}

export interface Paging<Item> {
  /** The key of each page's list. */
  key: string;
  /** The query for the page after this one, or `undefined`. A link's host is never followed: take its query. */
  next(page: Mapping, query: Mapping, items: Item[]): Mapping | undefined;
  /** Default: its `id`. */
  idOf?(item: Item): unknown;
  /** For numbered pages. A deletion moves an item onto a page already read, so a list that shrank is read again. */
  total?(page: Mapping): number | undefined;
}

function jsonOf({ body }: HttpReply): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}

/** One account's HTTP API, with proxies, rate limits, retries and paging. A POST in doubt is never sent again. */
export class RestClient {
  readonly #options: RestOptions;
  readonly #pacer: Pacer;
  // Two lanes, so that a poll does not queue behind a thousand creates.
  readonly #lanes = { reads: pLimit(4), writes: pLimit(8) };
  #noticedUntil = 0;

  constructor(options: RestOptions) {
    this.#options = options;
    this.#pacer = new Pacer(options.rateLimit ?? { burst: 250, perSecond: 1000 });
  }

  /** The reply's JSON. One with no content gives `{}`. */
  async json<T = Mapping>(method: string, path: string, call: RestCall): Promise<T> {
    const reply = await this.send(method, path, call);
    const empty = reply.body.length === 0 && method !== "GET";
    const answer = empty ? {} : jsonOf(reply);
    if (typeof answer !== "object" || answer === null) throw this.strange(call.what ?? `${method} ${path}`);
    return answer as T;
  }

  /** Every item of a listing. */
  async pages<Item>(path: string, paging: Paging<Item>, call: RestCall): Promise<Item[]> {
    const { key, next, total, idOf = (item) => (item as Mapping).id } = paging;
    const found = new Map<unknown, Item>();
    for (let round = 0, shrank = true; shrank && round < RELISTINGS; round++) {
      shrank = false;
      let count = 0;
      for (let query: Mapping | undefined = call.query ?? {}; query; ) {
        const page: Mapping = await this.json("GET", path, { ...call, query });
        const items = page[key];
        if (!Array.isArray(items)) throw this.strange(`GET ${path}`);
        for (const item of items) found.set(idOf(item) ?? item, item);
        shrank ||= (total?.(page) ?? count) < count;
        count = total?.(page) ?? count;
        const following: Mapping | undefined = items.length > 0 ? next(page, query, items) : undefined;
        query = following && { ...query, ...following };
      }
    }
    return [...found.values()];
  }

  /** A 2xx reply as it came, for an API that does not speak JSON or that answers in its headers. */
  async send(method: string, path: string, call: RestCall): Promise<HttpReply> {
    const { onExpired } = this.#options;
    return this.#withRetries(method, path, call).catch((error) => {
      if (!(onExpired && error instanceof CloudError && error.code === "cloud-credentials")) throw error;
      onExpired();
      return this.#withRetries(method, path, call);
    });
  }

  /** The error for a reply that lacks what the API always sends. */
  strange(what: string): CloudError {
    return strangeReply(this.#options, what);
  }

  #withRetries(method: string, path: string, call: RestCall): Promise<HttpReply> {
    const { signal, patience, repeatable } = call;
    const { apiMs, headers } = this.#options;
    const lane = method === "GET" || repeatable ? this.#lanes.reads : this.#lanes.writes;
    const inTurn = async (): Promise<HttpReply> => {
      // Before the queue, since a login may need a place in it.
      const signed = { ...call, headers: { ...(await headers?.(signal)), ...call.headers } };
      let begun: Promise<HttpReply> | undefined;
      const queued = lane(() => {
        begun = this.#withinLimits(method, path, signed);
        return begun;
      });
      // An interrupt waits for a request that has begun, so that its intent writes nothing during the rollback.
      return abortable(queued, signal).catch((error) => begun ?? Promise.reject(error));
    };
    return retrying(inTurn, {
      timeoutMs: apiMs,
      signal,
      patience(error) {
        if (error.unsure && method === "POST" && !repeatable) return 0;
        if (error.code === "cloud-unreachable" && error.transient && !error.unsure)
          return Math.min(apiMs, UNREACHABLE_MS);
        return patience?.(error);
      },
      onRetry: (error) => this.#debug(`${error.message} Trying again.`),
    });
  }

  #withinLimits(method: string, path: string, call: RestCall): Promise<HttpReply> {
    const { signal, intent } = call;
    const attempt = async (number: number): Promise<HttpReply> => {
      await this.#pacer.turn(signal, number > 1);
      signal.throwIfAborted();
      const send = () => this.#exchange(method, path, call);
      return intent ? withIntent(intent, signal, send) : send();
    };
    return retrying(attempt, {
      timeoutMs: 0,
      signal,
      maxIntervalMs: 1000,
      patience: ({ code }) => (code === "cloud-throttled" ? THROTTLED_MS : 0),
      onRetry: ({ retryAfterMs = 0 }, number) => this.#holdOff(retryAfterMs, number),
    });
  }

  #holdOff(ms: number, attempt: number): void {
    this.#pacer.holdOff(ms);
    if ((ms < WORTH_A_NOTICE_MS && attempt < 10) || performance.now() < this.#noticedUntil) return;
    this.#noticedUntil = performance.now() + Math.max(ms, REPLY_MS);
    const message = `${this.#options.title}'s rate limit is reached. Waiting${ms > 0 ? ` ${seconds(ms)}` : ""}.`;
    this.#options.report({ type: "notice", message });
  }

  async #exchange(method: string, path: string, call: RestCall): Promise<HttpReply> {
    const { title, apiMs, ca, tls, readError } = this.#options;
    const { query = {}, body: content, signal, what = `${method} ${path}` } = call;
    const url = new URL(/^https?:\/\//.test(path) ? path : this.#options.url.replace(/\/+$/, "") + path);
    for (const [key, values] of Object.entries(query)) {
      for (const value of [values].flat()) if (value !== undefined) url.searchParams.append(key, `${value}`);
    }
    const isForm = content instanceof URLSearchParams;
    const body = typeof content === "string" || isForm ? `${content}` : JSON.stringify(content);
    const headers = {
      "user-agent": `saltern/${VERSION}`,
      ...(body !== undefined && {
        "content-type": isForm ? "application/x-www-form-urlencoded" : "application/json",
        "content-length": `${Buffer.byteLength(body)}`,
      }),
      ...call.headers,
    };
    const timeoutMs = Math.min(REPLY_MS, Math.max(apiMs / 2, REPLY_MS / 6));
    let reply: HttpReply;
    try {
      reply = await httpRequest(url.href, { method, headers, body, ca, tls, timeoutMs, signal });
    } catch (error) {
      signal.throwIfAborted();
      this.#debug(`${title}: ${what}${url.search} gave no reply`);
      throw noReply(this.#options, what, error);
    }
    this.#debug(`${title}: ${what}${url.search} gave ${reply.status}`);
    if (reply.status >= 200 && reply.status <= 299) return reply;
    const json = jsonOf(reply);
    throw refusal(this.#options, what, reply, readError(isMapping(json) ? json : {}, reply));
  }

  #debug(message: string): void {
    this.#options.report({ type: "log", level: "debug", message });
  }
}
