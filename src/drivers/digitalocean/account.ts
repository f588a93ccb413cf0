import type { Action, Droplet } from "digitalocean-js";
import { AskOnce, CloudError, type Reporter, retrying, SalternError, SharedPoll, whenShown } from "../kit/index.js";
import { isNotFound, orAbsent } from "./failure.js";
import { type Services, withServices } from "./services.js";
import type { ProviderSettings } from "./settings.js";
import { labelsOf, tokenTag } from "./tags.js";
import { type CallOptions, PAGE_SIZE, Transport } from "./transport.js";

export interface Making<T> {
  make(): Promise<T>;
  /** What an earlier attempt made, as far as DigitalOcean shows it now. */
  find(): Promise<T | undefined>;
  /** How long what an attempt before this call made may still take to show. `undefined` if there was none. */
  doubtMs?: number;
  signal: AbortSignal;
}

/** One DigitalOcean account, and the waiting that all its machines share. */
export class Account {
  readonly settings: ProviderSettings;
  readonly report: Reporter;
  readonly consistencyMs: number;
  readonly answers = new AskOnce();
  /** Each droplet as it was last seen, by id. */
  readonly seen = new Map<string, Droplet>();
  readonly byId: SharedPoll<Droplet>;
  /** Oldest first. */
  readonly byToken: SharedPoll<Droplet[]>;
  readonly #actions: SharedPoll<Action>;
  readonly #transport: Transport;
  #listedPages = 1;

  constructor(settings: ProviderSettings, report: Reporter) {
    this.settings = settings;
    this.report = report;
    this.consistencyMs = settings.consistency_timeout * 1000;
    this.#transport = new Transport(settings, report);
    const longestMs = settings.wait_for_ip_interval * 1000;
    const gapMs = Math.max(longestMs / 30, 5);
    // By default a second for each further page, which leaves most of the rate limit for other requests.
    const restMs = (waiting: number) => Math.min((Math.min(waiting, this.#listedPages) - 1) / 10, 1) * longestMs;
    this.byId = new SharedPoll(this.#lookById.bind(this), gapMs, restMs);
    this.byToken = new SharedPoll(this.#lookByToken.bind(this), gapMs, restMs);
    this.#actions = new SharedPoll(this.#lookAtActions.bind(this), gapMs);
  }

  /** `use` makes one request. */
  call<T>(options: CallOptions, use: (services: Services) => Promise<T>): Promise<T> {
    return withServices((request) => this.#transport.send(request, options), use);
  }

  /** Options that take "not found" as "not yet" for `ms`. */
  lagging(signal: AbortSignal, ms = this.consistencyMs): CallOptions {
    return { signal, patience: (error) => (isNotFound(error) ? ms : undefined) };
  }

  async droplet(id: string, options: CallOptions): Promise<Droplet | undefined> {
    const droplet = await this.call(options, ({ droplets }) => droplets.getExistingDroplet(Number(id))).catch(orAbsent);
    if (droplet) this.seen.set(id, droplet);
    return droplet;
  }

  /** GPU droplets are listed only when asked for by type. */
  async droplets(signal: AbortSignal): Promise<Droplet[]> {
    const lists = await Promise.all([this.#list({}, signal), this.#list({ type: "gpus" }, signal)]);
    return [...new Map(lists.flat().map((droplet) => [droplet.id, droplet])).values()];
  }

  /** DigitalOcean has no idempotency keys. So a request in doubt is sent again only once its result has failed to show. */
  async makeOnce<T>({ make, find, doubtMs, signal }: Making<T>): Promise<T> {
    const earlier = doubtMs === undefined ? undefined : await whenShown(find, doubtMs, signal);
    if (earlier !== undefined) return earlier;
    const attempt = (): Promise<T> =>
      make().catch(async (error) => {
        if (!(error instanceof CloudError && error.unsure && error.transient)) throw error;
        const found = await whenShown(find, this.consistencyMs, signal).catch((cause) => {
          // Not a CloudError, so that nothing is sent again while we cannot look.
          signal.throwIfAborted();
          throw new SalternError("outcome-unknown", `${error.message} It may have been carried out. ${cause.message}`);
        });
        if (found === undefined) throw error;
        return found;
      });
    const timeoutMs = this.settings.api_timeout * 1000;
    return retrying(attempt, { timeoutMs, signal, patience: ({ unsure }) => (unsure ? undefined : 0) });
  }

  /** Waits for an action to complete. */
  async finish(action: Pick<Action, "id">, subject: string, signal: AbortSignal): Promise<Action> {
    const judge = (shown: Action | undefined): Action | false => {
      if (shown?.status !== "errored") return shown?.status === "completed" && shown;
      throw new SalternError("action-failed", `DigitalOcean failed to ${subject} (action ${action.id} errored).`);
    };
    return this.#actions.until(`DigitalOcean to ${subject}`, `${action.id}`, judge, this.waiting(signal));
  }

  waiting(signal: AbortSignal, { wait_for_ip_timeout, wait_for_ip_interval } = this.settings) {
    return { timeoutMs: wait_for_ip_timeout * 1000, maxIntervalMs: wait_for_ip_interval * 1000, signal };
  }

  async #list(query: Record<string, string>, signal: AbortSignal, glance = false): Promise<Droplet[]> {
    const options = { signal, query, glance, pages: "droplets" };
    const list = await this.call(options, ({ droplets }) => droplets.getAllDroplets());
    for (const droplet of list) this.seen.set(`${droplet.id}`, droplet);
    if (Object.keys(query).length === 0) this.#listedPages = Math.ceil(list.length / PAGE_SIZE) || 1;
    return list;
  }

  /** By listing, unless asking for each takes fewer requests. */
  async #lookById(ids: string[], signal: AbortSignal): Promise<Map<string, Droplet>> {
    const found = new Map<string, Droplet>();
    const add = (droplets: (Droplet | undefined)[]): void => {
      for (const droplet of droplets) if (droplet) found.set(`${droplet.id}`, droplet);
    };
    if (ids.length <= this.#listedPages) {
      add(await Promise.all(ids.map((id) => this.droplet(id, { signal }))));
      return found;
    }
    add(await this.#list({}, signal, true));
    if (ids.some((id) => !found.has(id))) add(await this.#list({ type: "gpus" }, signal, true));
    return found;
  }

  async #lookByToken(tokens: string[], signal: AbortSignal): Promise<Map<string, Droplet[]>> {
    const [only = ""] = tokens;
    const queries: Record<string, string>[] = [tokens.length > 1 ? {} : { tag_name: tokenTag(only) }, { type: "gpus" }];
    const lists = await Promise.all(queries.map((query) => this.#list(query, signal)));
    const found = new Map<string, Droplet[]>();
    for (const droplet of lists.flat().sort((a, b) => a.id - b.id)) {
      const { token = "" } = labelsOf(droplet.tags);
      const others = found.get(token) ?? [];
      if (droplet.status !== "archive" && others.at(-1)?.id !== droplet.id) found.set(token, [...others, droplet]);
    }
    return found;
  }

  /** The account's latest actions come first, so a crowd's are on the first pages. */
  async #lookAtActions(ids: string[], signal: AbortSignal): Promise<Map<string, Action>> {
    const found = new Map<string, Action>();
    for (let page = 1; ids.length > 1 && page <= Math.ceil(ids.length / PAGE_SIZE); page++) {
      const latest = await this.call({ signal }, ({ actions }) => actions.getAllActions(PAGE_SIZE, page));
      for (const action of latest) found.set(`${action.id}`, action);
    }
    for (const id of ids.filter((id) => !found.has(id))) {
      found.set(id, await this.call(this.lagging(signal), ({ actions }) => actions.getExistingAction(Number(id))));
    }
    return found;
  }
}
