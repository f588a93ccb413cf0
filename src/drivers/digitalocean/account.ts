import type { Action, Droplet } from "digitalocean-js";
import {
  AskOnce,
  CloudError,
  type Making,
  type Mapping,
  makeOnce,
  orAbsent,
  type Paging,
  patienceOf,
  type Reporter,
  type RestCall,
  type RestClient,
  SharedPoll,
  type WaitOptions,
  waitingOf,
} from "../kit/index.js";
import { isBusy, restClient } from "./api.js";
import { type Services, withServices } from "./services.js";
import type { ProviderSettings } from "./settings.js";
import { labelsOf, tokenTag } from "./tags.js";

const PAGE_SIZE = 200;

export interface CallOptions
  extends Pick<RestCall, "signal" | "query" | "body" | "intent" | "patience" | "repeatable"> {
  /** Follow every page, and gather the lists under this key. */
  pages?: string;
  /** For a poll: read the pages once, though an item may be missed while others are being deleted. */
  glance?: boolean;
}

interface Page {
  links?: { pages?: { next?: string } };
  meta?: { total?: number };
}

/** The action once it has completed. Throws if it has failed. `subject` completes "DigitalOcean failed to ...". */
export function completed(action: Action, subject: string): Action | undefined {
  if (action.status !== "errored") return action.status === "completed" ? action : undefined;
  throw new CloudError("action-failed", `DigitalOcean failed to ${subject} (action ${action.id} errored).`);
}

/** One DigitalOcean account, and the waiting that all its machines share. */
export class Account {
  readonly settings: ProviderSettings;
  readonly report: Reporter;
  readonly consistencyMs: number;
  readonly answers = new AskOnce();
  readonly byId: SharedPoll<Droplet>;
  readonly byToken: SharedPoll<Droplet[]>;
  readonly #actions: SharedPoll<Action>;
  readonly #rest: RestClient;
  #listedPages = 1;

  constructor(settings: ProviderSettings, report: Reporter) {
    this.settings = settings;
    this.report = report;
    this.consistencyMs = settings.consistency_timeout * 1000;
    this.#rest = restClient(settings, report);
    const longestMs = settings.wait_for_ip_interval * 1000;
    const gapMs = Math.max(longestMs / 30, 5);
    // By default a second for each further page, which leaves most of the rate limit for other requests.
    const restMs = (waiting: number) => Math.min((Math.min(waiting, this.#listedPages) - 1) / 10, 1) * longestMs;
    this.byId = new SharedPoll(this.#fetchById.bind(this), gapMs, restMs);
    this.byToken = new SharedPoll(this.#fetchByToken.bind(this), gapMs, restMs);
    this.#actions = new SharedPoll(this.#fetchActions.bind(this), gapMs);
  }

  /** `use` makes one request. */
  async call<T>(options: CallOptions, use: (services: Services) => Promise<T>): Promise<T> {
    let what = "";
    const result = await withServices((method, path, query, body) => {
      what = `${method} ${path}`;
      return this.send(method, path, { ...options, query: { ...query, ...options.query }, body });
    }, use);
    if (result === undefined || result === null) throw this.#rest.strange(what);
    return result;
  }

  /** For the calls that digitalocean-js lacks. */
  async send(method: string, path: string, { pages: key, glance, ...call }: CallOptions): Promise<Mapping> {
    if (!key) return this.#rest.json(method, path, call);
    const paging: Paging<Mapping> = {
      key,
      idOf: (item) => item.id ?? item.slug ?? item.ip ?? item.name,
      next: ({ links }: Page, { page }) => (links?.pages?.next ? { page: Number(page) + 1 } : undefined),
      total: ({ meta }: Page) => (glance ? undefined : meta?.total),
    };
    const query = { ...call.query, page: 1, per_page: PAGE_SIZE };
    return { [key]: await this.#rest.pages(path, paging, { ...call, query }) };
  }

  /** As `send`, and gives the reply's `key`. */
  async fetch<T>(method: string, path: string, key: string, options: CallOptions): Promise<T> {
    const thing = (await this.send(method, path, options))[key];
    if (thing === undefined || thing === null) throw this.#rest.strange(`${method} ${path}`);
    return thing as T;
  }

  /** A token made outside any team has only its user. The team's name can be changed, so it is left out. */
  team(signal: AbortSignal): Promise<string> {
    return this.answers.answer(["account"], signal, async () => {
      type Owner = { uuid: string; team?: { uuid: string } };
      const { uuid, team } = await this.fetch<Owner>("GET", "/account", "account", { signal });
      return team?.uuid ? `team ${team.uuid}` : `user ${uuid}`;
    });
  }

  /** Options that take "not found" as "not yet" for `ms`. */
  lagging(signal: AbortSignal, ms = this.consistencyMs): CallOptions {
    return { signal, patience: ({ notFound }) => (notFound ? ms : undefined) };
  }

  /** Options that wait for the end of what a droplet or an address is busy with. */
  whenFree(signal: AbortSignal): CallOptions {
    return { signal, patience: (error) => (isBusy(error) ? this.waiting(signal).timeoutMs : undefined) };
  }

  droplet(id: string, signal: AbortSignal): Promise<Droplet | undefined> {
    return this.call({ signal }, ({ droplets }) => droplets.getExistingDroplet(Number(id))).catch(orAbsent);
  }

  /** GPU droplets are listed only when asked for by type. */
  async droplets(signal: AbortSignal): Promise<Droplet[]> {
    const lists = await Promise.all([this.#list({}, signal), this.#list({ type: "gpus" }, signal)]);
    return [...new Map(lists.flat().map((droplet) => [droplet.id, droplet])).values()];
  }

  makeOnce<T>(making: Making<T>): Promise<T> {
    return makeOnce(making, patienceOf(this.settings));
  }

  /** Waits for an action to complete. */
  finish({ id }: Action, subject: string, signal: AbortSignal): Promise<Action> {
    const done = (shown: Action | undefined) => shown && completed(shown, subject);
    return this.#actions.until(`DigitalOcean to ${subject}`, `${id}`, done, this.waiting(signal));
  }

  waiting(signal: AbortSignal): WaitOptions {
    return waitingOf(this.settings, signal);
  }

  async #list(query: Mapping, signal: AbortSignal, glance = false): Promise<Droplet[]> {
    const options = { signal, query, glance, pages: "droplets" };
    const list = await this.call(options, ({ droplets }) => droplets.getAllDroplets());
    if (Object.keys(query).length === 0) this.#listedPages = Math.ceil(list.length / PAGE_SIZE) || 1;
    return list;
  }

  /** By listing, unless asking for each takes fewer requests. */
  async #fetchById(ids: string[], signal: AbortSignal): Promise<Map<string, Droplet | undefined>> {
    if (ids.length <= this.#listedPages) {
      return new Map(await Promise.all(ids.map(async (id) => [id, await this.droplet(id, signal)] as const)));
    }
    const found = new Map<string, Droplet>();
    for (const query of [{}, { type: "gpus" }]) {
      for (const droplet of await this.#list(query, signal, true)) found.set(`${droplet.id}`, droplet);
      if (ids.every((id) => found.has(id))) break;
    }
    return found;
  }

  async #fetchByToken(tokens: string[], signal: AbortSignal): Promise<Map<string, Droplet[]>> {
    const [only = ""] = tokens;
    const queries = [tokens.length > 1 ? {} : { tag_name: tokenTag(only) }, { type: "gpus" }];
    const lists = await Promise.all(queries.map((query) => this.#list(query, signal)));
    const found = new Map<string, Droplet[]>();
    for (const droplet of lists.flat().sort((a, b) => a.id - b.id)) {
      const { token = "" } = labelsOf(droplet.tags);
      const others = found.get(token) ?? [];
      if (others.at(-1)?.id !== droplet.id) found.set(token, [...others, droplet]);
    }
    return found;
  }

  /** The account's latest actions come first, so a crowd's are on the first pages. */
  async #fetchActions(ids: string[], signal: AbortSignal): Promise<Map<string, Action>> {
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
