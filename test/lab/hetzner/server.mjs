// A stateful fake of one project of the Hetzner Cloud API. See ../README.md.
import { createHash, randomBytes, randomInt } from "node:crypto";
import { Refusal, routeIn, startFakeApi } from "../fake-api.mjs";
import { CREATED, IMAGES, LOCATIONS, SERVER_TYPES } from "./catalog.mjs";

const LABEL = /^([a-z\d]([\w.-]{0,61}[a-z\d])?)?$/i;
const invalid = (message) => new Refusal(422, "invalid_input", message);

function demand(things, wanted) {
  const found = things.find(({ id, name }) => `${id}` === `${wanted}` || name === wanted);
  if (!found) throw new Refusal(404, "not_found", `${wanted} not found`);
  return found;
}

function checkedLabels(labels = {}) {
  const parts = Object.entries(labels).flatMap(([key, value]) => [key.replace(/^[a-z\d.-]+\//, ""), value]);
  if (!parts.every((part) => typeof part === "string" && LABEL.test(part))) throw invalid("invalid labels");
  return labels;
}

export async function startHetzner({ hosts, tls, ...given } = {}) {
  const options = { actionMs: 5, pageSize: 50, failActions: [], ...given };
  const tokens = [];
  const addToken = () => tokens[tokens.push(randomBytes(32).toString("hex")) - 1];
  const token = addToken();
  /** Things that exist, and that listings leave out. */
  const unlisted = new Set();
  const project = { servers: [], ssh_keys: [], volumes: [], networks: [], firewalls: [], placement_groups: [] };
  const actions = [];
  /** By server id: what the API does not show, as `{userData, publicKeys, host}`. */
  const insides = new Map();
  // Hetzner's ids are unique over all projects.
  let lastId = 1000 * randomInt(1, 1e6);

  function add(kind, name, fields) {
    if (project[kind].some((other) => other.name === name)) {
      throw new Refusal(409, "uniqueness_error", "name is already used");
    }
    project[kind].push({ id: ++lastId, name, created: CREATED, labels: {}, ...fields });
    return project[kind].at(-1);
  }

  function addKey(name, public_key, labels) {
    const digest = createHash("md5").update(Buffer.from(public_key.split(" ")[1], "base64"));
    const fingerprint = digest.digest("hex").match(/../g).join(":");
    if (project.ssh_keys.some((other) => other.fingerprint === fingerprint)) {
      throw new Refusal(409, "uniqueness_error", "SSH key with the same fingerprint already exists");
    }
    return add("ssh_keys", name, { public_key, fingerprint, labels: checkedLabels(labels) });
  }

  function addServer(name, fields = {}) {
    const location = fields.location ?? LOCATIONS[0];
    const server_types = { available: [], available_for_migration: [], supported: [] };
    return add("servers", name, {
      ...{ status: "running", server_type: SERVER_TYPES[0], image: IMAGES[0], location, primary_disk_size: 40 },
      datacenter: { id: location.id, name: `${location.name}-dc1`, description: "", location, server_types },
      ...{ public_net: { ipv4: null, ipv6: null, floating_ips: [], firewalls: [] }, private_net: [], volumes: [] },
      ...{ protection: { delete: false, rebuild: false }, locked: false, rescue_enabled: false, iso: null },
      ...{ backup_window: null, included_traffic: null, ingoing_traffic: null, outgoing_traffic: null },
      ...fields,
    });
  }

  /** The server is locked until the action has run. */
  function act(server, command, effect) {
    if (server.locked) throw new Refusal(423, "locked", "server is locked");
    const action = { id: ++lastId, command, status: "running", progress: 0, started: CREATED, finished: null };
    actions.push(Object.assign(action, { error: null, resources: [{ id: server.id, type: "server" }] }));
    server.locked = true;
    fake.later(options.actionMs, async () => {
      const failed = options.failActions.includes(command);
      if (failed) action.error = { code: "action_failed", message: `${command} met an empty rack` };
      else await effect();
      server.locked = false;
      Object.assign(action, { status: failed ? "error" : "success", progress: 100, finished: CREATED });
    });
    return { action };
  }

  async function createServer({ body }) {
    const server_type = demand(SERVER_TYPES, body.server_type);
    const fitting = IMAGES.filter(({ architecture }) => architecture === server_type.architecture);
    const [image, location] = [demand(fitting, body.image), demand(LOCATIONS, body.location ?? "fsn1")];
    const [keys, volumes, networks] = ["ssh_keys", "volumes", "networks"].map((kind) =>
      (body[kind] ?? []).map((wanted) => demand(project[kind], wanted)),
    );
    const firewalls = (body.firewalls ?? []).map(({ firewall }) => demand(project.firewalls, firewall));
    const { enable_ipv4 = true, enable_ipv6 = true } = body.public_net ?? {};
    if (volumes.some(({ server }) => server)) throw invalid("volume is already attached");
    if (!enable_ipv4 && !enable_ipv6 && networks.length === 0) throw invalid("a server needs a network");
    const server = addServer(body.name, {
      ...{ server_type, image, location, status: "initializing", labels: checkedLabels(body.labels) },
      placement_group: body.placement_group ? demand(project.placement_groups, body.placement_group) : null,
    });
    const inside = { userData: body.user_data, publicKeys: keys.map((key) => key.public_key) };
    insides.set(server.id, inside);
    const created = act(server, "create_server", async () => {
      inside.host = await fake.boot(server.name, "root", inside.publicKeys);
      const ip = inside.host.address;
      Object.assign(server.public_net, {
        ipv4: enable_ipv4 ? { ip, blocked: false, dns_ptr: "" } : null,
        ipv6: enable_ipv6 ? { ip: `2001:db8:${server.id % 1000}::/64`, blocked: false, dns_ptr: [] } : null,
        firewalls: firewalls.map(({ id }) => ({ id, status: "applied" })),
      });
      server.private_net = networks.map(({ id }, at) => ({
        network: id,
        ip: enable_ipv4 || at > 0 ? `10.${at}.0.${server.id % 250}` : ip,
      }));
      server.volumes = volumes.map((volume) => Object.assign(volume, { server: server.id }).id);
      server.status = "running";
    });
    return { server, ...created, next_actions: [], root_password: keys.length > 0 ? null : "generated-root-password" };
  }

  function deleteServer(_request, id) {
    const server = demand(project.servers, id);
    if (server.protection.delete) throw new Refusal(423, "protected", "server is delete protected");
    const deleted = act(server, "delete_server", async () => {
      await insides.get(server.id)?.host?.stop();
      for (const volume of project.volumes) if (volume.server === server.id) volume.server = null;
      project.servers.splice(project.servers.indexOf(server), 1);
    });
    server.status = "deleting";
    return deleted;
  }

  function page(kind, things, { query }) {
    const [key, value] = query.label_selector?.split(/==?/) ?? [];
    const all = things
      .filter((thing) => !unlisted.has(thing))
      .filter(({ name }) => query.name === undefined || name === query.name)
      .filter(({ labels }) => !key || (value === undefined ? key in labels : labels[key] === value));
    const [page, per_page] = [Number(query.page ?? 1), Math.min(query.per_page ?? 25, options.pageSize)];
    const last_page = Math.max(Math.ceil(all.length / per_page), 1);
    const around = { previous_page: page > 1 ? page - 1 : null, next_page: page < last_page ? page + 1 : null };
    const pagination = { page, per_page, last_page, total_entries: all.length, ...around };
    return { [kind]: all.slice((page - 1) * per_page, page * per_page), meta: { pagination } };
  }

  const power = (command, status) => (_request, id) => {
    const server = demand(project.servers, id);
    return act(server, command, () => Object.assign(server, { status }));
  };
  const lists = Object.entries({ ...project, locations: LOCATIONS, server_types: SERVER_TYPES, images: IMAGES });
  const routes = {
    ...Object.fromEntries(lists.map(([kind, all]) => [`GET /${kind}`, (request) => page(kind, all, request)])),
    "POST /servers": createServer,
    "DELETE /servers/*": deleteServer,
    "GET /servers/*": (_request, id) => ({ server: demand(project.servers, id) }),
    "PUT /servers/*": ({ body }, id) => ({
      server: Object.assign(demand(project.servers, id), { labels: checkedLabels(body.labels) }),
    }),
    "GET /servers/*/actions": (request, id) => {
      const { id: serverId } = demand(project.servers, id);
      const own = actions.filter(({ resources }) => resources[0].id === serverId);
      return page("actions", own, request);
    },
    "POST /servers/*/actions/poweron": power("start_server", "running"),
    "POST /servers/*/actions/poweroff": power("stop_server", "off"),
    "POST /servers/*/actions/shutdown": power("shutdown_server", "off"),
    "POST /servers/*/actions/reboot": power("reboot_server", "running"),
    "POST /servers/*/actions/change_type": ({ body }, id) => {
      const [server, server_type] = [demand(project.servers, id), demand(SERVER_TYPES, body.server_type)];
      if (server.status !== "off") throw new Refusal(422, "server_not_stopped", "server must be stopped");
      const primary_disk_size = body.upgrade_disk ? server_type.disk : server.primary_disk_size;
      return act(server, "change_server_type", () => Object.assign(server, { server_type, primary_disk_size }));
    },
    "GET /actions/*": (_request, id) => ({ action: demand(actions, id) }),
    "POST /ssh_keys": ({ body }) => ({ ssh_key: addKey(body.name, body.public_key, body.labels) }),
    "DELETE /ssh_keys/*": (_request, id) => {
      project.ssh_keys.splice(project.ssh_keys.indexOf(demand(project.ssh_keys, id)), 1);
    },
  };

  const headers = { "content-type": "application/json" };
  const fake = await startFakeApi({
    ...{ tls, hosts },
    read({ method, path, text }) {
      const { operation, run } = routeIn(routes, method, path.replace(/^\/v1/, ""));
      return {
        operation,
        body: text ? JSON.parse(text) : undefined,
        async run(request) {
          if (!tokens.some((one) => request.headers.authorization === `Bearer ${one}`)) {
            throw new Refusal(401, "unauthorized", "unable to authenticate");
          }
          const body = await run(request);
          return body
            ? { status: method === "POST" ? 201 : 200, headers, text: JSON.stringify(body) }
            : { status: 204 };
        },
      };
    },
    refuse: ({ status, reason, message }) => {
      const code = reason ?? (status === 429 ? "rate_limit_exceeded" : "server_error");
      return { status, headers, text: JSON.stringify({ error: { code, message, details: null } }) };
    },
  });

  const protection = { delete: false };
  return Object.assign(fake, project, {
    ...{ options, token, addToken, unlisted, insides, addServer, addKey },
    provider: { driver: "hetzner", key: token, api_root: `${fake.origin}/v1` },
    profile: { image: "debian-12", size: "cx22", location: "fsn1" },
    addVolume: (name, location = "fsn1") =>
      add("volumes", name, {
        ...{ location: demand(LOCATIONS, location), server: null, size: 10, status: "available", protection },
        ...{ format: null, linux_device: "/dev/sdb" },
      }),
    addNetwork: (name, network_zone = "eu-central") =>
      add("networks", name, {
        ...{ ip_range: "10.0.0.0/8", routes: [], servers: [], expose_routes_to_vswitch: false, protection },
        subnets: [{ type: "cloud", gateway: "10.0.0.1", network_zone }],
      }),
    addFirewall: (name) => add("firewalls", name, { rules: [], applied_to: [] }),
    addPlacementGroup: (name) => add("placement_groups", name, { type: "spread", servers: [] }),
  });
}
