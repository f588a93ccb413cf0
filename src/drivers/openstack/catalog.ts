import { AskOnce, adviceOn, CloudError, type ConfigError, type Mapping, settingError } from "../kit/index.js";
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

/** Finds what settings name, asking for each list once. */
export class Catalog {
  /** For listings, which show a server's image by its name. */
  readonly imageNames = new Map<string, string>();
  readonly #asked = new AskOnce();

  constructor(readonly api: Api) {}

  all(kind: Kind, signal: AbortSignal, query: Mapping = {}): Promise<Named[]> {
    return this.#asked.answer([kind, query], signal, () => listOf(this.api, kind, signal, query));
  }

  /** So that a long-lived process sees what has changed since. */
  forget(): void {
    this.#asked.forget();
  }

  /** Also a hidden or community image, which no listing shows. */
  async imageById(id: string, signal: AbortSignal): Promise<Named | undefined> {
    const ask = () => this.api.call<Named>("image", "GET", `/images/${encodeURIComponent(id)}`, { signal });
    const image = await this.#asked.answer(["image", id], signal, () =>
      ask().catch((error) => {
        if (!(error instanceof CloudError && (error.status === 404 || error.status === 403))) throw error;
      }),
    );
    if (image?.name) this.imageNames.set(id, image.name);
    return image ?? undefined;
  }
}

/** Looks up one machine's settings. Each method throws a `ConfigError` that points at `setting`. */
export class Lookup {
  constructor(
    readonly catalog: Catalog,
    readonly spec: ServerSpec,
    readonly signal: AbortSignal,
  ) {}

  /** The one thing of this id or name. */
  async pick(kind: Kind, wanted: string, setting: string): Promise<Named> {
    const { catalog, spec, signal } = this;
    const direct = kind === "image" && UUID.test(wanted) && (await catalog.imageById(wanted, signal));
    if (direct) return direct;
    const items = await catalog.all(kind, signal, kind === "image" ? { name: wanted } : {});
    const byId = items.filter(({ id }) => id === wanted);
    const [found, ...others] = byId.length > 0 ? byId : items.filter(({ name }) => name === wanted);
    if (found && kind === "image") catalog.imageNames.set(found.id, found.name);
    if (found && others.length === 0) return found;
    const what = kind.replace("_", " ");
    if (found) {
      const fix = `Use its id: ${[found, ...others].map(({ id }) => id).join(" or ")}.`;
      throw this.fault(setting, `More than one ${what} is called "${wanted}".`, fix, "ambiguous-name");
    }
    const names = (await catalog.all(kind, signal)).flatMap(({ name }) => name || []);
    const fix = adviceOn(wanted, names, `See: -f call ${spec.provider.alias} func=list_${kind}s`);
    throw this.fault(setting, `The project has no ${what} "${wanted}".`, fix, `unknown-${kind.replace("_", "-")}`);
  }

  async id(kind: Kind, wanted: string | undefined, setting: string): Promise<string | undefined> {
    return wanted ? (await this.pick(kind, wanted, setting)).id : undefined;
  }

  fault(setting: string, message: string, fix: string, code?: string): ConfigError {
    return settingError(this.spec, setting, message, fix, code);
  }
}
