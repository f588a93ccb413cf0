import {
  type AttachRequest,
  allow,
  CloudError,
  entries,
  forget,
  intentFor,
  makeOnce,
  needsLogin,
  note,
  type Removal,
  refusedWith,
  sortAddresses,
  whenShown,
} from "../kit/index.js";
import type { Api } from "./api.js";
import { type Catalog, Lookup, listOf, type Named } from "./catalog.js";
import { addressesOf, labelsOf, PREFIX, type Server } from "./servers.js";
import type { OpenStackSettings } from "./settings.js";

type Request = AttachRequest<OpenStackSettings, Server>;

interface Port extends Named {
  network_id: string;
  fixed_ips: { ip_address: string }[];
}

const KIND = "floating-ip-request";
const NO_ROUTER = /^ExternalGatewayForFloatingIPNotFound$/;

/** An address that saltern allocates says so in its description, with the port that it is for. */
const markOf = (token: string, port = ""): string => `${PREFIX}${token}:${port}`;
const ipv4Of = ({ fixed_ips }: Port): string | undefined =>
  fixed_ips.map((one) => one.ip_address).find((one) => !one.includes(":"));

/** Gives one port its floating addresses. Each step looks first, so it can be run again. */
class PortAddresses {
  constructor(
    readonly api: Api,
    readonly port: Port,
    readonly request: Request,
  ) {}

  #list(query = {}): Promise<Named[]> {
    return listOf(this.api, "floating_ip", this.request.signal, query);
  }

  async current(): Promise<Named | undefined> {
    return (await this.#list({ port_id: this.port.id }))[0];
  }

  /** Neutron would take an address from whoever has it, so the revision must be that at which it was seen free. */
  async #claim(address: Named): Promise<boolean> {
    const { api, port, request } = this;
    const body = { floatingip: { port_id: port.id, fixed_ip_address: ipv4Of(port) } };
    const headers = { "if-match": `revision_number=${address.revision_number}` };
    try {
      await api.call("network", "PUT", `/floatingips/${address.id}`, { body, headers, signal: request.signal });
      return true;
    } catch (error) {
      if (!(error instanceof CloudError && error.status === 412)) throw error;
      return (await this.#list({ id: address.id }))[0]?.port_id === port.id;
    }
  }

  async attachNamed(name: string): Promise<string> {
    const address = (await this.#list()).find((one) => one.name === name || one.id === name);
    if (address?.port_id === this.port.id || (address && !address.port_id && (await this.#claim(address))))
      return address.name;
    const message = `The floating address ${name} ${address ? "serves another port" : "is no longer the project's"}.`;
    throw new CloudError("no-address", message, { fix: "Free it, or change ips." });
  }

  /** One with a description is taken to be set aside for something. */
  async #spare(pool: Named): Promise<Named | undefined> {
    const free = (await this.#list({ floating_network_id: pool.id })).filter((one) => !one.port_id && !one.description);
    for (const address of free) if (await this.#claim(address)) return address;
  }

  async #allocate(pool: Named): Promise<Named> {
    const { api, port, request } = this;
    const { labels, journal, signal } = request;
    const entry = { kind: KIND, id: labels.token };
    const description = markOf(labels.token, port.id);
    const body = {
      floatingip: { floating_network_id: pool.id, port_id: port.id, fixed_ip_address: ipv4Of(port), description },
    };
    const make = async (): Promise<Named> => {
      const call = { body, signal, intent: intentFor(journal, entry) };
      const { floatingip } = await api.call<{ floatingip: Named }>("network", "POST", "/floatingips", call);
      return { ...floatingip, name: `${floatingip.floating_ip_address}` };
    };
    const address = await makeOnce({ make, find: () => this.current(), signal }, api.patience);
    await note(journal, { kind: "floating-ip", id: address.name, data: { token: labels.token } });
    await forget(journal, entry);
    return address;
  }

  async takeFrom(pool: Named): Promise<Named> {
    const { reuse_ips } = this.request.spec.settings;
    const spare = reuse_ips ? await this.#spare(pool) : undefined;
    return (
      spare ??
      this.#allocate(pool).catch(async (error) => {
        const last = reuse_ips === undefined && refusedWith(error, /^OverQuota$/) && (await this.#spare(pool));
        if (!last) throw error;
        return last;
      })
    );
  }
}

/** The external networks to try when the settings name none. There are none if the server needs no such address. */
async function automaticPools(
  catalog: Catalog,
  server: Server,
  ports: Port[],
  { spec, signal }: Request,
): Promise<Named[]> {
  const { auto_ip, ssh_interface = "public_ips", ssh_host, protocol } = spec.settings;
  const isWanted = auto_ip ?? (protocol === "ipv4" && !ssh_host && /^(public|floating)/.test(ssh_interface));
  if (!isWanted) return [];
  const pools = (await catalog.all("network", signal)).filter((network) => network["router:external"]);
  const isPublic = sortAddresses(addressesOf(server, "fixed")).publicIps.some((address) => !address.includes(":"));
  const isOutside = pools.some(({ id }) => ports.some(({ network_id }) => network_id === id));
  return (isPublic || isOutside) && ssh_interface !== "floating_ips" ? [] : pools;
}

async function attachTo(catalog: Catalog, server: Server, request: Request): Promise<string[]> {
  const { spec, signal } = request;
  const { ips, ip_pool, nat_destination, ssh_interface } = spec.settings;
  const { api } = catalog;
  const lookup = new Lookup(catalog, spec, signal);
  const everyPort = (await listOf(api, "port", signal, { device_id: server.id })) as Port[];
  const destination = await lookup.id("network", nat_destination, "nat_destination");
  const ports = everyPort.filter((port) => ipv4Of(port) && (!destination || port.network_id === destination));
  const pools = ip_pool
    ? [await lookup.pick("network", ip_pool, "ip_pool")]
    : await automaticPools(catalog, server, everyPort, request);
  const candidates = ports.map((port) => new PortAddresses(api, port, request));
  const isNeeded = ips.length > 0 || ip_pool || (ssh_interface === "floating_ips" && needsLogin(spec));
  if (!isNeeded && pools.length === 0) return [];

  for (const candidate of ips.length > 0 ? [] : candidates) {
    const had = await candidate.current();
    if (had) return [had.name];
  }
  // Only Neutron can tell which of the server's networks has a router to which external one.
  for (const candidate of candidates) {
    const attachAll = async () => Promise.all(ips.map((name) => candidate.attachNamed(name)));
    const ways =
      ips.length > 0 ? [attachAll] : pools.map((pool) => async () => [(await candidate.takeFrom(pool)).name]);
    for (const way of ways) {
      const attached = await way().catch(allow(NO_ROUTER));
      if (attached) return attached;
    }
  }
  if (!isNeeded) return [];
  const message = `${spec.name} can have no floating address: none of its networks has a router to the external one.`;
  throw new CloudError("no-address", message, { fix: "Check network, nat_destination, ip_pool and auto_ip." });
}

export async function attachFloatingIps(catalog: Catalog, server: Server, request: Request): Promise<void> {
  const attached = await attachTo(catalog, server, request);
  request.waitUntil((now) => {
    const unseen = attached.find((address) => !addressesOf(now).includes(address));
    return unseen && `does not show its floating address ${unseen}`;
  });
}

/** Releases what was allocated for this server, unless it serves something else by now. */
export async function releaseFloatingIps(api: Api, removal: Removal<Server>): Promise<void> {
  const { found, request } = removal;
  const { journal, signal } = request;
  const [[pending], [known]] = [entries(journal, KIND), entries(journal, "floating-ip")];
  const labels = found && labelsOf(found);
  const token =
    pending?.id ?? known?.data?.token ?? ((labels?.id ?? found?.id) === found?.id ? labels?.token : undefined);
  const own: string[] = [];
  if (token) {
    const what = known ? `floating-ip ${known.id}` : `floating-ip described as ${markOf(token)}`;
    await removal.attempt(what, entries(journal, KIND, "floating-ip"), async () => {
      async function marked(): Promise<Named[] | undefined> {
        const all = await listOf(api, "floating_ip", signal);
        const some = all.filter(({ description }) => `${description}`.startsWith(markOf(token as string)));
        return some.length > 0 ? some : undefined;
      }
      for (const { id, name, port_id, description } of (await whenShown(marked, removal.lagLeft(pending), signal)) ??
        []) {
        own.push(name);
        if (port_id && description !== markOf(token, `${port_id}`))
          removal.keep(`floating-ip ${name}`, "it now serves another port");
        else await api.remove("network", `/floatingips/${id}`, { signal });
      }
    });
  }
  if (removal.leftBehind.length > 0 || !found) return;
  for (const address of addressesOf(found, "floating")) {
    if (!own.includes(address)) removal.keep(`floating-ip ${address}`, "saltern did not allocate it");
  }
}
