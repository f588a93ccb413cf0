import {
  AskOnce,
  CloudError,
  Findings,
  type HttpReply,
  isMapping,
  type Mapping,
  type ProviderSpec,
  patienceOf,
  type Refusal,
  type Reporter,
  type RestCall,
  RestClient,
  type RestOptions,
  registerSecret,
  waitFor,
} from "../kit/index.js";
import type { ProxmoxSettings } from "./settings.js";

type Provider = ProviderSpec<ProxmoxSettings>;
export type Form = Record<string, string>;

export interface Task {
  upid: string;
  type: string;
  id: string;
}

const FIXES = {
  "cloud-credentials": "Check the provider's user, and its token or password.",
  "cloud-permission": "docs/drivers/proxmox.md lists the privileges that are needed.",
  "cloud-unreachable":
    "Check url and port. For the cluster's own certificate, set ca_file to a copy of /etc/pve/pve-root-ca.pem.",
  "bad-reply": "Check url and port.",
};

/** Proxmox has no error codes, only words. These refusals are certain to have changed nothing. */
function meaningOf(words: string): Refusal | undefined {
  if (/already exists/.test(words)) return { reason: "vmid-taken", transient: false, unsure: false };
  if (
    /can't lock file|lock.*got (lock request )?timeout|is locked \(|checksum mismatch|modified configuration/.test(
      words,
    )
  ) {
    return { reason: "busy", transient: true, unsure: false };
  }
  return /^Configuration file .* does not exist/.test(words) ? { notFound: true } : undefined;
}

/** Status 500 is how Proxmox refuses most things, with the reason in the status line. */
function readError(body: Mapping, { status, statusMessage }: HttpReply): Refusal | undefined {
  const byParameter = Object.entries(isMapping(body.errors) ? body.errors : {}).map((pair) => pair.join(": ").trim());
  const message = [`${body.message ?? statusMessage}`.trim(), ...byParameter].join(" ");
  if (status === 404) return undefined;
  return { message, ...(status === 500 && "data" in body && { transient: false }), ...meaningOf(message) };
}

/** As `id=secret`. Proxmox itself shows the id with the user in front. */
function tokenOf({ settings: { user, token } }: Provider): string | undefined {
  const written = token?.trim();
  return written?.startsWith(`${user}!`) ? written.slice(user.length + 1) : written;
}

function apiRoot(provider: Provider): string {
  const { url, port, user, password } = provider.settings;
  const token = tokenOf(provider);
  const found = new Findings(provider);
  const hasScheme = url.includes("://");
  const root = URL.parse(hasScheme ? url : `https://${url.replace(/\/+$/, "")}`);
  const isPlain = root?.protocol !== "https:" && !/^http:\/\/(localhost|127\.[\d.]+)[:/]/.test(`${root}`);
  if (!root || root.username || isPlain) {
    found.bad("url", "url is not a host name or an HTTPS address.", "Write it like pve.example.com.");
  }
  if (!user.includes("@")) found.bad("user", `The user "${user}" has no realm.`, `Write ${user}@pam or ${user}@pve.`);
  if (token === undefined && password === undefined) {
    found.missing("token", "The provider has neither token nor password.", "Add one.");
  } else if (token !== undefined && !/^[\w.-]+=[!-~]+$/.test(token)) {
    found.bad("token", "token is not of the form id=secret.", `Write it as id=secret, or as ${user}!id=secret.`);
  }
  found.throwIfAny();
  const { href } = Object.assign(
    root as URL,
    { hash: "", search: "" },
    !hasScheme && !/:\d+\/*$/.test(url) && { port },
  );
  return `${href.replace(/\/+(api2\/json\/*)?$/, "")}/api2/json`;
}

/** One cluster's API. Each provider has its own, with its own ticket. */
export class Cluster {
  readonly settings: Provider["settings"];
  readonly answers = new AskOnce();
  readonly #rest: RestClient;

  constructor(provider: Provider, report: Reporter, tls: Pick<RestOptions, "ca" | "tls">) {
    const { apiMs } = patienceOf(provider.settings);
    const options = { title: "Proxmox", url: apiRoot(provider), apiMs, report, readError, fixes: FIXES, ...tls };
    const { user, password = "" } = provider.settings;
    const token = tokenOf(provider);
    const [anonymous, tickets] = [new RestClient(options), new AskOnce()];
    async function logIn(signal: AbortSignal): Promise<Form> {
      const call = { body: new URLSearchParams({ username: user, password }), repeatable: true, signal };
      const { data } = await anonymous.json<{ data?: Form }>("POST", "/access/ticket", call);
      if (!data?.ticket || !data.CSRFPreventionToken) throw anonymous.strange("POST /access/ticket");
      registerSecret(data.ticket);
      if (data.NeedTFA)
        throw new CloudError("cloud-credentials", `${user} needs a second factor.`, { fix: "Use a token." });
      return {
        cookie: `PVEAuthCookie=${encodeURIComponent(data.ticket)}`,
        csrfpreventiontoken: data.CSRFPreventionToken,
      };
    }
    if (token) registerSecret(token.replace(/^.*?=/, ""));
    this.settings = provider.settings;
    this.#rest = new RestClient(
      token
        ? { ...options, headers: () => ({ authorization: `PVEAPIToken=${user}!${token}` }) }
        : {
            ...options,
            headers: (signal) => tickets.answer([], signal, () => logIn(signal)),
            onExpired: () => tickets.forget(),
          },
    );
  }

  async get<T>(path: string, signal: AbortSignal, query?: Mapping): Promise<T> {
    const reply = await this.#rest.json("GET", path, { signal, query });
    if (!("data" in reply)) throw this.#rest.strange(`GET ${path}`);
    return reply.data as T;
  }

  /** As `get`, asked once however many machines need it. */
  once<T>(path: string, signal: AbortSignal, query?: Mapping): Promise<T> {
    return this.answers.answer([path, query], signal, () => this.get(path, signal, query));
  }

  async onlineNodes(signal: AbortSignal): Promise<(Mapping & { node: string })[]> {
    const nodes = await this.get<{ node: string; status: string }[]>("/nodes", signal);
    return nodes.filter(({ status }) => status === "online");
  }

  /** Sends a change and waits for its task. It is never sent twice: by then its VMID may be another guest's. */
  async perform(method: string, path: string, form: Form, call: RestCall, timeout?: number): Promise<void> {
    const content = method === "DELETE" ? { query: form } : { body: new URLSearchParams(form) };
    const { data } = await this.#rest.json(method, path, { ...call, ...content, patience: () => 0 });
    if (typeof data !== "string") return;
    const outcome = await this.#outcomeOf(data, call.signal, timeout);
    if (/^(OK|WARNINGS)/.test(outcome)) return;
    await call.intent?.refused();
    const { code: _, ...meaning } = meaningOf(outcome) ?? {};
    throw new CloudError("action-failed", `Proxmox's task ${data} failed: ${outcome.replace(/\.$/, "")}.`, meaning);
  }

  /** Waits for those of the user's tasks on a node that are running now and that `matters` picks. */
  async settle(node: string, matters: (task: Task) => boolean, signal: AbortSignal): Promise<void> {
    const query = { source: "active", userfilter: this.settings.user, limit: 1000 };
    const tasks = await this.get<Task[]>(`/nodes/${node}/tasks`, signal, query);
    for (const { upid } of tasks.filter(matters)) await this.#outcomeOf(upid, signal);
  }

  async #outcomeOf(upid: string, signal: AbortSignal, timeout = this.settings.wait_for_ip_timeout): Promise<string> {
    const path = `/nodes/${upid.split(":")[1]}/tasks/${encodeURIComponent(upid)}/status`;
    const outcome = async (): Promise<string | undefined> => {
      const { status, exitstatus = "no reason given" } = await this.get<Form>(path, signal);
      return status === "running" ? undefined : exitstatus;
    };
    const maxIntervalMs = this.settings.wait_for_ip_interval * 200;
    return waitFor(`Proxmox's task ${upid}`, outcome, { signal, timeoutMs: timeout * 1000, maxIntervalMs });
  }
}
