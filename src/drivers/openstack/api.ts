import {
  AskOnce,
  CloudError,
  didYouMean,
  type HttpReply,
  isMapping,
  type Mapping,
  orAbsent,
  type Patience,
  patienceOf,
  type Refusal,
  type Reporter,
  type RestCall,
  RestClient,
  registerSecret,
  type WaitOptions,
  waitingOf,
} from "../kit/index.js";
import { type Connection, connectionOf } from "./credentials.js";
import type { OpenStackProvider } from "./settings.js";

/** Queens. It is the first in which a server's tags go in with its create. */
const NOVA_VERSION = "2.52";

/** Each service's types in the catalogue, and how its address there becomes that of the version we speak. */
const SERVICES = {
  compute: { types: ["compute"], root: (url: string) => url.replace(/(\/v2(?:\.1)?(\/[^/]+)?)?$/, "/v2.1$2") },
  network: { types: ["network"], root: (url: string) => url.replace(/(\/v2\.0)?$/, "/v2.0") },
  image: { types: ["image"], root: (url: string) => url.replace(/(\/v[12])?$/, "/v2") },
  block_storage: {
    types: ["volumev3", "block-storage"],
    root: (url: string, project: string) => (/\/v3(\/|$)/.test(url) ? url : `${url}/v3/${project}`),
  },
};
export type Service = keyof typeof SERVICES;

interface CatalogEntry {
  type: string;
  endpoints: { interface: string; region_id?: string; region?: string; url: string }[];
}

interface Session {
  token: string;
  project: string;
  region: string;
  catalog: CatalogEntry[];
}

/** Each service wraps its error in one key of its own: `itemNotFound`, `NeutronError`, `error`. */
function readError(body: Mapping, { status, headers }: HttpReply): Refusal | undefined {
  const [key, inner] = Object.entries(body).find(([, value]) => isMapping(value) && "message" in value) ?? [];
  const { message, type } = (inner ?? body) as { message?: string; type?: string };
  if (typeof message !== "string") return undefined;
  const requestId = headers["x-openstack-request-id"] as string | undefined;
  // Nova answers 403 at a quota, which no permission would mend.
  const code = status === 403 && /^Quota exceeded|^Maximum number/.test(message) ? "cloud-refused" : undefined;
  const notFound =
    status === 404 && (key === "itemNotFound" || /NotFound$/.test(type ?? "")) && type !== "HTTPNotFound";
  return { message, reason: type ?? key, requestId, notFound, ...(code && { code }) };
}

function nextPage(page: Mapping, key: string): Mapping | undefined {
  const links = (page[`${key}_links`] ?? []) as { rel: string; href: string }[];
  const link = (page.next as string | undefined) ?? links.find(({ rel }) => rel === "next")?.href;
  const marker = link && new URLSearchParams(link.split("?")[1]).get("marker");
  return marker ? { marker } : undefined;
}

/** One project in one region: a Keystone session, and calls to the services of its catalogue. */
export class Api {
  readonly patience: Patience;
  readonly waiting: (signal: AbortSignal) => WaitOptions;
  readonly #connection: Connection;
  readonly #keystone: RestClient;
  readonly #services: RestClient;
  readonly #sessions = new AskOnce();

  constructor(provider: OpenStackProvider, report: Reporter) {
    this.patience = patienceOf(provider.settings);
    this.waiting = (signal) => waitingOf(provider.settings, signal);
    this.#connection = connectionOf(provider);
    const { authUrl: url, ca, tls } = this.#connection;
    const fixes = {
      "cloud-credentials": "Check the user, its secret, its domain and its project.",
      "cloud-unreachable": "Check auth_url and interface. For a private certificate authority, set cacert.",
      "bad-reply": "Check auth_url, and the endpoints in the catalogue.",
    };
    const shared = { title: "OpenStack", url, ca, tls, fixes, report, readError, apiMs: this.patience.apiMs };
    this.#keystone = new RestClient(shared);
    this.#services = new RestClient({
      ...shared,
      headers: async (signal) => ({
        accept: "application/json",
        "x-auth-token": (await this.session(signal)).token,
        "x-openstack-nova-api-version": NOVA_VERSION,
      }),
      onExpired: () => this.#sessions.forget(),
    });
  }

  session(signal: AbortSignal): Promise<Session> {
    return this.#sessions.answer([], signal, () => this.#logIn(signal));
  }

  async call<T = Mapping>(service: Service, method: string, path: string, call: RestCall): Promise<T> {
    const url = await this.#urlOf(service, path, call.signal);
    return this.#services.json<T>(method, url, { what: `${method} ${path}`, ...call });
  }

  /** The thing under `key` of the reply. `undefined` only if the service says that there is none. */
  async find<T>(service: Service, path: string, key: string, signal: AbortSignal): Promise<T | undefined> {
    const reply = await this.call(service, "GET", path, { signal }).catch(orAbsent);
    if (reply && !isMapping(reply[key])) throw this.#services.strange(`GET ${path}`);
    return reply?.[key] as T | undefined;
  }

  async remove(service: Service, path: string, call: RestCall): Promise<void> {
    await this.call(service, "DELETE", path, call).catch(orAbsent);
  }

  /** Every page of the list under `key`. */
  async list<T>(service: Service, path: string, key: string, signal: AbortSignal, query: Mapping = {}): Promise<T[]> {
    const url = await this.#urlOf(service, path, signal);
    const next = (page: Mapping): Mapping | undefined => nextPage(page, key);
    return this.#services.pages<T>(url, { key, next }, { query, signal, what: `GET ${path}` });
  }

  async #logIn(signal: AbortSignal): Promise<Session> {
    const { login: body, region: wanted } = this.#connection;
    const reply = await this.#keystone.send("POST", "/auth/tokens", { body, signal, repeatable: true });
    const token = reply.headers["x-subject-token"];
    if (typeof token !== "string") throw this.#keystone.strange("POST /auth/tokens");
    registerSecret(token);
    const { project, catalog = [] }: { project?: { id: string }; catalog?: CatalogEntry[] } = JSON.parse(
      `${reply.body}`,
    ).token;
    if (!project)
      throw new CloudError("cloud-credentials", "The login names no project.", { fix: "Set project_name." });
    const nova = catalog.filter(({ type }) => type === "compute").flatMap(({ endpoints }) => endpoints);
    const regions = [...new Set(nova.map(({ region_id, region }) => region_id ?? region ?? ""))];
    const region = wanted ?? (regions.length === 1 ? regions[0] : undefined);
    if (region !== undefined && regions.includes(region)) return { token, project: project.id, region, catalog };
    const message = wanted ? `OpenStack has no Nova in the region "${wanted}".` : "No region is set.";
    const fix = (wanted && didYouMean(wanted, regions)) || `Set region_name to one of: ${regions.join(", ")}.`;
    throw new CloudError("not-in-cloud", message, { fix });
  }

  async #urlOf(service: Service, path: string, signal: AbortSignal): Promise<string> {
    const { catalog, region, project } = await this.session(signal);
    const { types, root } = SERVICES[service];
    const endpoints = types
      .flatMap((type) => catalog.filter((entry) => entry.type === type))
      .flatMap((entry) => entry.endpoints);
    const fitting = endpoints.find(
      (one) => one.interface === this.#connection.interface && (one.region_id ?? one.region ?? region) === region,
    );
    const url = this.#connection.override(service) ?? fitting?.url;
    if (url) return root(url.replace(/\/+$/, ""), project) + path;
    const message = `The catalogue has no ${this.#connection.interface} endpoint of type ${types[0]} in ${region}.`;
    throw new CloudError("not-in-cloud", message, { fix: `Set interface, or ${service}_endpoint_override.` });
  }
}
