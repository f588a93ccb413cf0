// The API's operations, after DigitalOcean's OpenAPI description. Each gives `[status, body]` or throws a `Refusal`.
import { IMAGES, REGIONS, SIZES, VPCS } from "./catalog.mjs";
import { found, refuse, remove, visible } from "./state.mjs";

const NAME = /^[a-zA-Z0-9]?[a-z0-9A-Z.-]*[a-z0-9A-Z]$/;
const TAG = /^[a-zA-Z0-9_:-]{1,255}$/;
const POWER = { reboot: ["active", "active"], shutdown: ["active", "off"], power_on: ["off", "active"] };

function page({ query, url }, key, things) {
  const [number, size] = [Number(query.page ?? 1), Math.min(Number(query.per_page ?? 20), 200)];
  const all = visible(things);
  const next = new URL(url);
  next.searchParams.set("page", number + 1);
  const links = number * size < all.length ? { links: { pages: { next } } } : {};
  return [200, { [key]: all.slice((number - 1) * size, number * size), ...links, meta: { total: all.length } }];
}

const among = (things, wanted, ...fields) =>
  visible(things).find((thing) => fields.some((field) => `${thing[field]}` === `${wanted}`));
const dropletOf = (account, id) => found(among(account.droplets, id, "id"));
const keyOf = (account, id) => found(among(account.keys, id, "id", "fingerprint"));
const reservedOf = (account, ip) => found(among(account.reservedIps, ip, "ip"));
const recordsOf = (account, domain) => found(account.domains.get(domain));
const actionsOf = (account, id) => account.actions.filter(({ resource_id }) => `${resource_id}` === id);

function idle(thing) {
  if (thing.locked) refuse("Droplet already has a pending event.");
  return thing;
}

function listDroplets(account, request) {
  const { tag_name, name, type } = request.query;
  if (tag_name && (name || type)) refuse("tag_name can not be combined with name or type.");
  const wanted = (droplet) =>
    droplet.size_slug.startsWith("gpu-") === (type === "gpus") &&
    !account.unlisted.has(`${droplet.id}`) &&
    (!tag_name || droplet.tags.includes(tag_name)) &&
    (!name || droplet.name.toLowerCase() === name.toLowerCase());
  return page(request, "droplets", account.droplets.filter(wanted));
}

function createDroplet(account, { body }) {
  const { name = "", tags = [], ssh_keys = [], user_data = "", vpc_uuid } = body;
  if (!NAME.test(name) || name.length > 255)
    refuse("Only valid hostname characters are allowed. (a-z, A-Z, 0-9, . and -)");
  if (!tags.every((tag) => TAG.test(tag))) refuse("tags may contain letters, numbers, colons, dashes, and underscores");
  if (Buffer.byteLength(user_data) > 65536) refuse("user_data may not exceed 64 KiB");
  const region = among(REGIONS, body.region, "slug") ?? refuse("You specified an invalid region for Droplet creation.");
  const size = among(SIZES, body.size, "slug") ?? refuse("You specified an invalid size for Droplet creation.");
  const image = among(IMAGES, body.image, "slug", "id") ?? refuse("You specified an invalid image.");
  if (![size, image].every(({ regions }) => regions.includes(region.slug))) refuse("Not available in this region.");
  if (vpc_uuid && among(VPCS, vpc_uuid, "id")?.region !== region.slug) refuse("Failed to resolve VPC.");
  const keys = ssh_keys.map(
    (id) =>
      among(account.keys, id, "id", "fingerprint") ?? refuse(`${id} are invalid key identifiers for Droplet creation.`),
  );
  if (image.type === "custom" && (keys.length === 0 || body.ipv6 || body.monitoring)) {
    refuse("The image needs an SSH key, and takes neither IPv6 nor monitoring.");
  }
  const { dropletLimit, bootMs, startHost } = account.options;
  if (account.droplets.length >= dropletLimit) refuse("creating this/these droplet(s) will exceed your droplet limit");

  const features = ["backups", "ipv6", "monitoring"].filter((feature) => body[feature]);
  const droplet = account.newDroplet({ name, size, image, region, tags, features, vpc_uuid });
  const inside = { userData: user_data, publicKeys: keys.map((key) => key.public_key) };
  account.insides.set(droplet.id, inside);
  async function boot() {
    inside.host = await startHost?.(name, inside.publicKeys);
    account.activate(droplet, inside.host);
  }
  const action = account.act("create", droplet, bootMs, boot, () => account.removeDroplet(droplet));
  return [202, { droplet, links: { actions: [{ id: action.id, rel: "create" }] } }];
}

function deleteDroplet(account, _request, id) {
  const droplet = idle(dropletOf(account, id));
  account.later(account.options.actionMs, () => account.removeDroplet(droplet));
  return [204];
}

function actOnDroplet(account, { body: { type } }, id) {
  const droplet = idle(dropletOf(account, id));
  const [from, to] = POWER[type] ?? refuse("The specified action type is not available.");
  if (droplet.status !== from) refuse(`Droplet is already powered ${from === "off" ? "on" : "off"}.`);
  const { actionMs } = account.options;
  // A shutdown completes once the droplet has been told, and the power goes off after that.
  const effect = () => account.later(type === "shutdown" ? actionMs : 0, () => Object.assign(droplet, { status: to }));
  return [201, { action: account.act(type, droplet, actionMs, effect) }];
}

function createKey(account, { body: { name, public_key = "" } }) {
  if (!name || !/^(ssh|ecdsa)-\S+ AAAA/.test(public_key)) refuse("Key invalid, key should be of the format `type key`");
  return [201, { ssh_key: account.addKey(name, public_key) }];
}

function listRecords(account, request, domain) {
  const { name, type } = request.query;
  const fullName = (record) => (record.name === "@" ? domain : `${record.name}.${domain}`);
  const wanted = (record) => (!name || fullName(record) === name) && (!type || record.type === type);
  return page(request, "domain_records", recordsOf(account, domain).filter(wanted));
}

function createRecord(account, { body }, domain) {
  recordsOf(account, domain);
  if (!/^(A|AAAA|CAA|CNAME|MX|NS|SRV|TXT)$/.test(body.type)) refuse("Record type is not valid.");
  const data = body.type === "AAAA" ? new URL(`http://[${body.data}]`).hostname.slice(1, -1) : body.data;
  return [201, { domain_record: account.addRecord(domain, { ...body, data }) }];
}

function assign(account, reserved, droplet) {
  if (droplet && droplet.region !== reserved.region) refuse("The droplet is in another region.");
  if (droplet && reserved.droplet === droplet) refuse("The reserved IP is already assigned to this droplet.");
  const type = droplet ? "assign_ip" : "unassign_ip";
  return account.act(type, idle(reserved), account.options.actionMs, () => account.pointReservedIp(reserved, droplet));
}

function createReservedIp(account, { body }) {
  const droplet = body.droplet_id && dropletOf(account, body.droplet_id);
  const reserved_ip = account.addReservedIp(droplet?.region ?? found(among(REGIONS, body.region, "slug")));
  if (droplet) assign(account, reserved_ip, droplet);
  return [202, { reserved_ip, links: {} }];
}

function actOnReservedIp(account, { body }, ip) {
  const droplet = body.type === "assign" ? dropletOf(account, body.droplet_id) : null;
  return [201, { action: assign(account, reservedOf(account, ip), droplet) }];
}

function createTag(account, { body: { name = "" } }) {
  if (!TAG.test(name)) refuse("tags may contain letters, numbers, colons, dashes, and underscores");
  return [201, { tag: { name: account.spelling(name) } }];
}

const tagging = (wanted) => (account, request, name) => {
  found(account.hasTag(name));
  const tag = account.spelling(name);
  for (const { resource_id, resource_type } of request.body.resources) {
    if (typeof resource_id !== "string" || resource_type !== "droplet") refuse("Invalid resource.");
    const droplet = dropletOf(account, resource_id);
    droplet.tags = [...droplet.tags.filter((other) => other !== tag), ...(wanted ? [tag] : [])];
  }
  return [204];
};

function deleted(list, thing) {
  remove(list, thing);
  return [204];
}

/** `*` stands for one part of the path. */
const ROUTES = {
  "GET /account": ({ team }) => [
    200,
    { account: { uuid: "one-user", status: "active", team: { uuid: team, name: "Lab" } } },
  ],
  "POST /tags": createTag,
  "POST /tags/*/resources": tagging(true),
  "DELETE /tags/*/resources": tagging(false),
  "GET /droplets": listDroplets,
  "POST /droplets": createDroplet,
  "GET /droplets/*": (account, _, id) => [200, { droplet: dropletOf(account, id) }],
  "DELETE /droplets/*": deleteDroplet,
  "POST /droplets/*/actions": actOnDroplet,
  "GET /droplets/*/actions": (account, request, id) =>
    dropletOf(account, id) && page(request, "actions", actionsOf(account, id)),
  "GET /actions": (account, request) => page(request, "actions", account.actions),
  "GET /actions/*": (account, _, id) => [200, { action: found(among(account.actions, id, "id")) }],
  "GET /account/keys": (account, request) => page(request, "ssh_keys", account.keys),
  "POST /account/keys": createKey,
  "GET /account/keys/*": (account, _, id) => [200, { ssh_key: keyOf(account, id) }],
  "DELETE /account/keys/*": (account, _, id) => deleted(account.keys, keyOf(account, id)),
  "GET /domains/*": (account, _, name) => recordsOf(account, name) && [200, { domain: { name, ttl: 1800 } }],
  "GET /domains/*/records": listRecords,
  "POST /domains/*/records": createRecord,
  "DELETE /domains/*/records/*": (account, _, domain, id) =>
    deleted(recordsOf(account, domain), found(among(recordsOf(account, domain), id, "id"))),
  "GET /reserved_ips": (account, request) => page(request, "reserved_ips", account.reservedIps),
  "POST /reserved_ips": createReservedIp,
  "GET /reserved_ips/*": (account, _, ip) => [200, { reserved_ip: reservedOf(account, ip) }],
  "DELETE /reserved_ips/*": (account, _, ip) => deleted(account.reservedIps, idle(reservedOf(account, ip))),
  "POST /reserved_ips/*/actions": actOnReservedIp,
  "GET /reserved_ips/*/actions": (account, request, ip) =>
    reservedOf(account, ip) && page(request, "actions", actionsOf(account, ip)),
  "GET /images": (_, request) => page(request, "images", IMAGES),
  "GET /images/*": (_account, _, id) => [200, { image: found(among(IMAGES, id, "id", "slug")) }],
  "GET /sizes": (_, request) => page(request, "sizes", SIZES),
  "GET /regions": (_, request) => page(request, "regions", REGIONS),
  "GET /vpcs/*": (_account, _, id) => [200, { vpc: found(among(VPCS, id, "id")) }],
};

const PATTERNS = Object.entries(ROUTES).map(([name, run]) => ({
  name,
  run,
  pattern: new RegExp(`^${name.replaceAll("*", "([^/]+)")}$`),
}));

/** The operation's name, such as `GET /droplets/*`, and a function that carries it out. */
export function route(method, path) {
  for (const { name, run, pattern } of PATTERNS) {
    const parts = pattern.exec(`${method} ${path}`)?.slice(1);
    if (parts) return { name, run: (account, request) => run(account, request, ...parts.map(decodeURIComponent)) };
  }
  return { name: `${method} ${path}`, run: () => found(undefined) };
}
