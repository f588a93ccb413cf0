import {
  AskOnce,
  type CloudCode,
  CloudError,
  Findings,
  isMapping,
  type Mapping,
  orAbsent,
  type ProviderSpec,
  patienceOf,
  type Refusal,
  type Reporter,
  type RestCall,
  RestClient,
  registerSecret,
  waitFor,
  waitingOf,
} from "../kit/index.js";
import type { HetznerSettings } from "./settings.js";

export interface Named {
  id: number;
  name: string;
}

/** The fields that saltern reads, of each kind of thing that it lists. */
export interface Kinds {
  locations: Named & { network_zone: string };
  server_types: Named & { architecture: string; disk: number; locations: { name: string }[] };
  images: {
    id: number;
    name: string | null;
    description: string;
    type: string;
    architecture: string;
    disk_size: number;
  };
  ssh_keys: Named & { fingerprint: string };
  networks: Named & { subnets: { network_zone: string }[] };
  volumes: Named & { location: Named; server: number | null };
  firewalls: Named;
  placement_groups: Named;
}

export interface Server extends Named {
  status: string;
  created: string;
  locked: boolean;
  labels: Record<string, string>;
  location: Named;
  server_type: Named;
  image: Kinds["images"] | null;
  public_net: { ipv4: { ip: string } | null; ipv6: { ip: string } | null; firewalls?: { id: number }[] };
  private_net: { network: number; ip: string }[];
  volumes?: number[];
  protection: { delete: boolean };
}

export interface ServerAction {
  id: number;
  command: string;
  status: "running" | "success" | "error";
  error: { code: string; message: string } | null;
}

export const namesOf = ({ name, id, fingerprint }: Named & { fingerprint?: string }): string[] =>
  fingerprint ? [name, fingerprint, `${id}`] : [name, `${id}`];

type Page = { meta?: { pagination?: { next_page: number | null; total_entries: number | null } } };

const CODES: Record<string, CloudCode> = { protected: "termination-protected", token_readonly: "cloud-permission" };

function readError({ error }: Mapping): Refusal | undefined {
  if (!isMapping(error)) return undefined;
  const reason = `${error.code}`;
  const isBusy = reason === "locked" || reason === "conflict";
  return {
    reason,
    message: `${error.message}`,
    notFound: reason === "not_found",
    // A quota comes as a 403 too, and is no matter of permission.
    code: reason === "resource_limit_exceeded" ? "cloud-refused" : CODES[reason],
    ...(isBusy && { transient: true, unsure: false }),
  };
}

/** One project of the Hetzner Cloud. */
export class Project {
  readonly rest: RestClient;
  readonly #answers = new AskOnce();
  readonly #settings: ProviderSpec<HetznerSettings>["settings"];

  constructor(provider: ProviderSpec<HetznerSettings>, report: Reporter) {
    const { api_root, key } = provider.settings;
    const token = key.trim();
    registerSecret(token);
    const found = new Findings(provider);
    if (!/^[!-~]+$/.test(token)) found.bad("key", "key is not an API token.", "Copy it again.");
    if (
      !/^(https:\/\/[^@?#]+|http:\/\/(localhost|127\.[\d.]+)([:/][^@?#]*)?)$/.test(api_root) ||
      !URL.canParse(api_root)
    ) {
      found.bad("api_root", "api_root is not an HTTPS address.", "Remove it, or correct it.");
    }
    found.throwIfAny();
    this.#settings = provider.settings;
    this.rest = new RestClient({
      title: "Hetzner",
      url: api_root,
      apiMs: patienceOf(provider.settings).apiMs,
      report,
      readError,
      headers: () => ({ authorization: `Bearer ${token}` }),
      fixes: {
        "cloud-credentials": "Check the provider's key.",
        "cloud-permission": "The token needs Read & Write.",
        "bad-reply": "Check api_root.",
      },
    });
  }

  list<Item>(path: string, signal: AbortSignal, query: Mapping = {}): Promise<Item[]> {
    const paging = {
      key: path.replace(/.*\//, ""),
      next: ({ meta }: Page) => (meta?.pagination?.next_page ? { page: meta.pagination.next_page } : undefined),
      total: ({ meta }: Page) => meta?.pagination?.total_entries ?? undefined,
    };
    return this.rest.pages(path, paging, { signal, query: { ...query, per_page: 50 } });
  }

  /** Asked once, however many machines need it. */
  all<Kind extends keyof Kinds>(kind: Kind, signal: AbortSignal): Promise<Kinds[Kind][]> {
    const query = kind === "images" ? { include_deprecated: true } : {};
    return this.#answers.answer([kind], signal, () => this.list(`/${kind}`, signal, query));
  }

  /** Those that have one of these names. */
  async named<Kind extends "volumes" | "ssh_keys">(
    kind: Kind,
    names: string[],
    signal: AbortSignal,
  ): Promise<Kinds[Kind][]> {
    const all = names.length > 0 ? await this.all(kind, signal) : [];
    return all.filter((thing) => namesOf(thing).some((name) => names.includes(name)));
  }

  async server(id: string | number, signal: AbortSignal): Promise<Server | undefined> {
    const reply = await this.rest.json<{ server?: Server }>("GET", `/servers/${id}`, { signal }).catch(orAbsent);
    if (reply && !reply.server) throw this.rest.strange(`GET /servers/${id}`);
    return reply?.server;
  }

  /** Waits until none of the actions that `read` gives is running. Throws if one has failed. */
  async finished(
    subject: string,
    read: () => Promise<ServerAction[]>,
    signal: AbortSignal,
    limits = this.#settings,
  ): Promise<void> {
    const isDone = async (): Promise<boolean> => {
      const actions = await read();
      const failed = actions.find(({ status }) => status === "error");
      if (!failed) return actions.every(({ status }) => status !== "running");
      throw new CloudError("action-failed", `Hetzner failed at ${failed.command}: ${failed.error?.message}.`);
    };
    await waitFor(subject, isDone, { ...waitingOf(limits, signal), intervalMs: limits.wait_for_ip_interval * 200 });
  }

  /** Sends a request that starts an action, and waits for that to end. */
  async perform(method: string, path: string, call: RestCall): Promise<void> {
    type Reply = { action?: ServerAction };
    const { signal } = call;
    const { action } = await this.rest.json<Reply>(method, path, call);
    if (!action) return;
    const read = async () => [
      (await this.rest.json<Reply>("GET", `/actions/${action.id}`, { signal })).action ?? action,
    ];
    await this.finished(`Hetzner to ${action.command}`, read, signal);
  }
}
