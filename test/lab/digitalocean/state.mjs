// One account of the fake: its things, and how they change with time.
import { createHash, randomUUID } from "node:crypto";
import { IMAGES, REGIONS, SIZES, VPCS } from "./catalog.mjs";

const REASONS = { 401: "unauthorized", 403: "forbidden", 404: "not_found", 422: "unprocessable_entity" };
const SHOWN_AT = Symbol("shown at");

export class Refusal extends Error {
  constructor(status, message, headers = {}) {
    super(message);
    const id = REASONS[status] ?? (status === 429 ? "too_many_requests" : "server_error");
    Object.assign(this, { status, id, headers });
  }
}

export function refuse(message) {
  throw new Refusal(422, message);
}

export function found(thing) {
  if (!thing) throw new Refusal(404, "The resource you were accessing could not be found.");
  return thing;
}

export const visible = (things) => things.filter((thing) => !(thing[SHOWN_AT] > performance.now()));

export function remove(list, thing) {
  if (list.includes(thing)) list.splice(list.indexOf(thing), 1);
}

let lastId = 1000;
// From the ranges kept for benchmarks and documentation, which lead nowhere.
const addressOf = (prefix, n) => `${prefix}.${(n >> 8) & 255}.${n & 255}`;

export class Account {
  team = randomUUID();
  droplets = [];
  /** The ids of droplets that listings miss. */
  unlisted = new Set();
  keys = [];
  actions = [];
  reservedIps = [];
  /** Domain name to records. */
  domains = new Map();
  /** Droplet id to `{userData, publicKeys, host}`. */
  insides = new Map();
  #spellings = new Map();
  #timers = new Set();
  #work = new Set();

  constructor(options) {
    this.options = options;
  }

  #add(list, thing) {
    list.push(Object.assign(thing, { [SHOWN_AT]: performance.now() + this.options.lagMs }));
    return thing;
  }

  later(ms, work) {
    const timer = setTimeout(() => {
      this.#timers.delete(timer);
      const running = Promise.resolve(work()).finally(() => this.#work.delete(running));
      this.#work.add(running);
    }, ms);
    this.#timers.add(timer);
  }

  /** `effect` runs when the action is due, unless `options.failActions` names its type. */
  act(type, thing, ms, effect, undo = () => {}) {
    const action = {
      id: ++lastId,
      status: "in-progress",
      type,
      started_at: new Date().toISOString(),
      completed_at: null,
      resource_id: thing.id ?? thing.ip,
      resource_type: thing.ip ? "reserved_ip" : "droplet",
      region_slug: thing.region.slug,
    };
    if (!(thing.ip && this.options.hideIpActions)) this.actions.unshift(action);
    thing.locked = true;
    this.later(ms, async () => {
      const fails = this.options.failActions.includes(type);
      await (fails ? undo() : effect());
      thing.locked = false;
      Object.assign(action, { status: fails ? "errored" : "completed", completed_at: new Date().toISOString() });
    });
    return action;
  }

  addKey(name, public_key) {
    const blob = Buffer.from(public_key.split(" ")[1], "base64");
    const fingerprint = createHash("md5").update(blob).digest("hex").match(/../g).join(":");
    if (this.keys.some((key) => key.fingerprint === fingerprint)) refuse("SSH Key is already in use on your account");
    return this.#add(this.keys, { id: ++lastId, fingerprint, public_key, name });
  }

  addRecord(domain, { type, name, data }) {
    if (!this.domains.has(domain)) this.domains.set(domain, []);
    return this.#add(this.domains.get(domain), { id: ++lastId, type, name, data, priority: null, ttl: 1800 });
  }

  addReservedIp(region) {
    return this.#add(this.reservedIps, { ip: addressOf("198.19", ++lastId), region, droplet: null, locked: false });
  }

  hasTag(tag) {
    return this.#spellings.has(tag.toLowerCase());
  }

  /** Moves a reserved IP. Its droplet lists it among its own public addresses, in no promised place. */
  pointReservedIp(reserved, droplet) {
    const { ip: ip_address, droplet: before } = reserved;
    if (before) before.networks.v4 = before.networks.v4.filter((network) => network.ip_address !== ip_address);
    droplet?.networks.v4.unshift({ ip_address, netmask: "255.255.252.0", gateway: "", type: "public" });
    return Object.assign(reserved, { droplet });
  }

  /** Makes the tag if it is new, and gives it as it was first spelled. */
  spelling(tag) {
    if (!this.#spellings.has(tag.toLowerCase())) this.#spellings.set(tag.toLowerCase(), tag);
    return this.#spellings.get(tag.toLowerCase());
  }

  newDroplet({ name, size = SIZES[0], image = IMAGES[0], region = REGIONS[0], tags = [], features = [], vpc_uuid }) {
    return this.#add(this.droplets, {
      id: ++lastId,
      name,
      memory: size.memory,
      vcpus: size.vcpus,
      disk: size.disk,
      locked: false,
      status: "new",
      kernel: null,
      created_at: new Date().toISOString(),
      features,
      backup_ids: [],
      next_backup_window: null,
      snapshot_ids: [],
      image,
      volume_ids: [],
      size,
      size_slug: size.slug,
      networks: { v4: [], v6: [] },
      region,
      tags: [...new Set(tags.map((tag) => this.spelling(tag)))],
      vpc_uuid: vpc_uuid ?? VPCS.find((vpc) => vpc.region === region.slug).id,
    });
  }

  activate(droplet, host) {
    const network = (type, ip_address) => ({ ip_address, netmask: "255.255.0.0", gateway: "", type });
    const ipv6 = host?.address6 ?? `2001:0DB8:0000:0000:0000:0000:0000:${droplet.id.toString(16).toUpperCase()}`;
    droplet.status = "active";
    droplet.networks = {
      // The API promises no order, so the one that is seldom wanted comes first.
      v4: [
        network("private", addressOf("10.110", droplet.id)),
        network("public", host?.address ?? addressOf("198.18", droplet.id)),
      ],
      v6: droplet.features.includes("ipv6") ? [network("public", ipv6)] : [],
    };
    return droplet;
  }

  /** A running droplet that someone else made. */
  addDroplet(name, { size = SIZES[0].slug, tags = [] } = {}) {
    return this.activate(this.newDroplet({ name, tags, size: SIZES.find(({ slug }) => slug === size) }));
  }

  /** Someone else's droplet, with the tags of this one. */
  copyDroplet(id, name) {
    const original = this.droplets.find((droplet) => `${droplet.id}` === `${id}`);
    return this.addDroplet(name ?? original.name, { tags: original.tags });
  }

  hideFromListings(id) {
    this.unlisted.add(`${id}`);
    return () => this.unlisted.delete(`${id}`);
  }

  async removeDroplet(droplet) {
    await this.insides.get(droplet.id)?.host?.stop();
    for (const reserved of this.reservedIps) if (reserved.droplet === droplet) reserved.droplet = null;
    remove(this.droplets, droplet);
  }

  /** Whether anything that was asked for has yet to happen. */
  isBusy() {
    return this.#timers.size + this.#work.size > 0;
  }

  async stop() {
    for (const timer of this.#timers) clearTimeout(timer);
    await Promise.allSettled(this.#work);
    await Promise.all([...this.insides.values()].map(({ host }) => host?.stop()));
  }
}
