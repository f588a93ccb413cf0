import pLimit from "p-limit";
import {
  abortable,
  type CloudError,
  type HttpReply,
  httpRequest,
  type Intent,
  type Mapping,
  Pacer,
  type Reporter,
  retrying,
  seconds,
  VERSION,
  withIntent,
} from "../kit/index.js";
import { bodyOf, isThrottled, noReply, refusal, strangeReply } from "./failure.js";
import type { DigitalOceanSettings } from "./settings.js";

export const PAGE_SIZE = 200;
/** The most that one reply may take. A short `api_timeout` lowers it, to no less than a sixth. */
const REPLY_MS = 60_000;
/** A wrong address should not take minutes to report. */
const UNREACHABLE_MS = 5000;
/** The hourly limit may take an hour to lift. */
const THROTTLED_MS = 3_900_000;
const WORTH_A_NOTICE_MS = 10_000;
const RELISTINGS = 5;

export interface Request {
  method: string;
  path: string;
  query?: Mapping;
  /** JSON text. */
  body?: string;
}

export interface CallOptions {
  signal: AbortSignal;
  witness?: Intent;
  /** Laid over the request's own. */
  query?: Mapping;
  /** Follow every page, and gather the lists under this key. */
  pages?: string;
  /** For a poll: read the pages once, though an item may be missed while others are being deleted. */
  glance?: boolean;
  /** For how long a refusal that will pass, such as "not found" for a thing just made, is retried. */
  patience?(error: CloudError): number | undefined;
}

interface Page extends Mapping {
  links?: { pages?: { next?: string } };
  meta?: { total?: number };
}

/** One account's requests: its token, its rate limits, retries and paging. A POST in doubt is never sent again. */
export class Transport {
  readonly #settings: DigitalOceanSettings;
  readonly #report: Reporter;
  // DigitalOcean counts over a sliding window, so the fastest way is to go until it says stop, and then all wait.
  readonly #pacer = new Pacer({ burst: 250, perSecond: 1000 });
  // Two lanes, so that a poll does not queue behind a thousand creates.
  readonly #lanes = { reads: pLimit(4), writes: pLimit(8) };
  #noticedUntil = 0;

  constructor(settings: DigitalOceanSettings, report: Reporter) {
    this.#settings = settings;
    this.#report = report;
  }

  send(request: Request, options: CallOptions): Promise<Mapping> {
    const whole = { ...request, query: { ...request.query, ...options.query } };
    return options.pages ? this.#list(whole, options.pages, options) : this.#persist(whole, options);
  }

  async #list(request: Request, key: string, options: CallOptions): Promise<Mapping> {
    const items = new Map<unknown, Mapping>();
    // A deletion between two pages moves an item onto a page already read, so a list that shrank is read again.
    for (let round = 0, shrank = true; shrank && round < (options.glance ? 1 : RELISTINGS); round++) {
      shrank = false;
      for (let page = 1, total = 0, more = true; more; page++) {
        const query = { ...request.query, page, per_page: PAGE_SIZE };
        const reply: Page = await this.#persist({ ...request, query }, options);
        const list = reply[key];
        if (!Array.isArray(list)) throw strangeReply(`${request.method} ${request.path}`);
        for (const item of list) items.set(item.id ?? item.slug ?? item.ip ?? item.name, item);
        shrank ||= (reply.meta?.total ?? total) < total;
        total = reply.meta?.total ?? total;
        // The link's address is not followed: the token goes to api_root only.
        more = list.length > 0 && Boolean(reply.links?.pages?.next);
      }
    }
    return { [key]: [...items.values()] };
  }

  #persist(request: Request, options: CallOptions): Promise<Mapping> {
    const { signal, patience } = options;
    const timeoutMs = this.#settings.api_timeout * 1000;
    const lane = request.method === "GET" ? this.#lanes.reads : this.#lanes.writes;
    const inTurn = (): Promise<Mapping> => {
      let begun: Promise<Mapping> | undefined;
      const queued = lane(() => {
        begun = this.#withinLimits(request, options);
        return begun;
      });
      // An interrupt waits for a request that has begun, so that its witness writes nothing during the rollback.
      return abortable(queued, signal).catch((error) => begun ?? Promise.reject(error));
    };
    return retrying(inTurn, {
      timeoutMs,
      signal,
      patience(error) {
        if (error.unsure && request.method === "POST") return 0;
        if (error.transient && error.reason === "unsent") return Math.min(timeoutMs, UNREACHABLE_MS);
        return patience?.(error);
      },
      onRetry: (error) => this.#debug(`${error.message} Trying again.`),
    });
  }

  #withinLimits(request: Request, { signal, witness }: CallOptions): Promise<Mapping> {
    const attempt = async (number: number): Promise<Mapping> => {
      await this.#pacer.turn(signal, number > 1);
      signal.throwIfAborted();
      const send = () => this.#exchange(request, signal);
      return witness ? withIntent(witness, signal, send) : send();
    };
    return retrying(attempt, {
      timeoutMs: 0,
      signal,
      maxIntervalMs: 1000,
      patience: (error) => (isThrottled(error) ? THROTTLED_MS : 0),
      onRetry: ({ retryAfterMs = 0 }, number) => this.#holdOff(retryAfterMs, number),
    });
  }

  #holdOff(ms: number, attempt: number): void {
    this.#pacer.holdOff(ms);
    if ((ms < WORTH_A_NOTICE_MS && attempt < 10) || performance.now() < this.#noticedUntil) return;
    this.#noticedUntil = performance.now() + Math.max(ms, REPLY_MS);
    const message = `DigitalOcean's rate limit is reached. Waiting${ms > 0 ? ` ${seconds(ms)}` : ""}.`;
    this.#report({ type: "notice", message });
  }

  async #exchange({ method, path, query = {}, body }: Request, signal: AbortSignal): Promise<Mapping> {
    const { api_root, personal_access_token, api_timeout } = this.#settings;
    const url = new URL(api_root.replace(/\/+$/, "") + path);
    for (const [key, value] of Object.entries(query)) url.searchParams.set(key, `${value}`);
    const headers = {
      authorization: `Bearer ${personal_access_token.trim()}`,
      "content-type": "application/json",
      "user-agent": `saltern/${VERSION}`,
    };
    const what = `${method} ${path}`;
    const timeoutMs = Math.min(REPLY_MS, Math.max(api_timeout * 500, REPLY_MS / 6));
    let reply: HttpReply;
    try {
      reply = await httpRequest(url.href, { method, headers, body, timeoutMs, signal });
    } catch (error) {
      signal.throwIfAborted();
      this.#debug(`DigitalOcean: ${what}${url.search} gave no reply`);
      throw noReply(what, error);
    }
    this.#debug(`DigitalOcean: ${what}${url.search} gave ${reply.status}`);
    if (reply.status < 200 || reply.status > 299) throw refusal(what, reply);
    const answer = reply.status === 204 ? {} : bodyOf(reply);
    if (!answer) throw strangeReply(what);
    return answer;
  }

  #debug(message: string): void {
    this.#report({ type: "log", level: "debug", message });
  }
}
