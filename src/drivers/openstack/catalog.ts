import { AskOnce, CloudError, ConfigError, type Mapping, nearest } from "../kit/index.js";
import type { Api, Service } from "./api.js";
import type { ServerSpec } from "./settings.js";

export interface Named extends Mapping {
  id: string;
  name: string;
}

interface Listing {
  service: Service;
  path: string;
  key: string;
  /** Without this, an administrator would be shown every project's. */
  ofProject?: boolean;
  read?(item: Mapping): Mapping;
}

const listing = (service: Service, path: string, key: string, more = {}): Listing => ({ service, path, key, ...more });

/** What settings can name. */
export const LISTINGS = {
  image: listing("image", "/images", "images"),
  flavor: listing("compute", "/flavors/detail", "flavors"),
  keypair: listing("compute", "/os-keypairs", "keypairs", {
    read: ({ keypair }: { keypair: Named }) => ({ ...keypair, id: keypair.name }),
  }),
  server_group: listing("compute", "/os-server-groups", "server_groups"),
  availability_zone: listing("compute", "/os-availability-zone", "availabilityZoneInfo", {
    read: (zone: Mapping) => ({ ...zone, id: zone.zoneName, name: zone.zoneName }),
  }),
  network: listing("network", "/networks", "networks"),
  subnet: listing("network", "/subnets", "subnets"),
  port: listing("network", "/ports", "ports", { ofProject: true }),
  router: listing("network", "/routers", "routers", { ofProject: true }),
  security_group: listing("network", "/security-groups", "security_groups", { ofProject: true }),
  floating_ip: listing("network", "/floatingips", "floatingips", {
    ofProject: true,
    read: (address: Mapping) => ({ ...address, name: address.floating_ip_address }),
  }),
  volume: listing("block_storage", "/volumes/detail", "volumes"),
  volume_type: listing("block_storage", "/types", "volume_types"),
};
export type Kind = keyof typeof LISTINGS;

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

export async function listOf(api: Api, kind: Kind, signal: AbortSignal, query: Mapping = {}): Promise<Named[]> {
  const { service, path, key, ofProject, read = (item) => item } = LISTINGS[kind];
  const own = ofProject ? { project_id: (await api.session(signal)).project } : {};
  return (await api.list<Mapping>(service, path, key, signal, { ...own, ...query })).map(read) as Named[];
}

/** By name, with a second thing of one name as `NAME (ID)`. */
export function byName(items: Named[]): Mapping {
  const named = new Map<string, Named>();
  for (const item of items)
    named.set(item.name && !named.has(item.name) ? item.name : `${item.name} (${item.id})`, item);
  return Object.fromEntries(named);
}

/** Finds what settings name, asking for each list once. */
export class Catalog {
  /** For listings, which show a server's image by its name. */
  readonly imageNames = new Map<string, string>();
  readonly #api: Api;
  readonly #asked = new AskOnce();

  constructor(api: Api) {
    this.#api = api;
  }

  all(kind: Kind, signal: AbortSignal, query: Mapping = {}): Promise<Named[]> {
    return this.#asked.answer([kind, query], signal, () => listOf(this.#api, kind, signal, query));
  }

  /** So that a long-lived process sees what has changed since. */
  forget(): void {
    this.#asked.forget();
  }

  /** Also a hidden or community image, which no listing shows. */
  async imageById(id: string, signal: AbortSignal): Promise<Named | undefined> {
    const ask = () => this.#api.call<Named>("image", "GET", `/images/${encodeURIComponent(id)}`, { signal });
    const image = await this.#asked.answer(["image", id], signal, () =>
      ask().catch((error) => {
        if (!(error instanceof CloudError && (error.status === 404 || error.status === 403))) throw error;
      }),
    );
    if (image?.name) this.imageNames.set(id, image.name);
    return image ?? undefined;
  }

  /** The one thing of this id or name. Throws a `ConfigError` that points at `setting`. */
  async pick(kind: Kind, wanted: string, spec: ServerSpec, setting: string, signal: AbortSignal): Promise<Named> {
    const direct = kind === "image" && UUID.test(wanted) && (await this.imageById(wanted, signal));
    if (direct) return direct;
    const items = await this.all(kind, signal, kind === "image" ? { name: wanted } : {});
    const byId = items.filter(({ id }) => id === wanted);
    const [found, ...others] = byId.length > 0 ? byId : items.filter(({ name }) => name === wanted);
    if (found && kind === "image") this.imageNames.set(found.id, found.name);
    if (found && others.length === 0) return found;
    const [at, what] = [spec.positionOf(setting), kind.replace("_", " ")];
    if (found) {
      const fix = `Use its id: ${[found, ...others].map(({ id }) => id).join(" or ")}.`;
      throw new ConfigError({
        code: "ambiguous-name",
        at,
        message: `More than one ${what} is called "${wanted}".`,
        fix,
      });
    }
    const near = nearest(
      wanted,
      (await this.all(kind, signal)).flatMap(({ name }) => name || []),
    );
    const fix = near ? `Did you mean "${near}"?` : `See: -f call ${spec.provider.alias} func=list_${kind}s`;
    const code = `unknown-${kind.replace("_", "-")}`;
    throw new ConfigError({ code, at, message: `The project has no ${what} "${wanted}".`, fix });
  }
}
