// What the fake OpenStack holds and answers. test/drivers/openstack/scenarios.ts holds it to the real services.
import { randomUUID } from "node:crypto";
import { startHost } from "../host.mjs";
import { reserveAddress } from "../network.mjs";

const PAGE = 2;
export class Refusal extends Error {
  constructor(status, body) {
    super();
    Object.assign(this, { status, body });
  }
}
const NOVA_KEYS = { 400: "badRequest", 404: "itemNotFound", 409: "conflictingRequest" };
export const novaError = (status, message) =>
  new Refusal(status, { [NOVA_KEYS[status] ?? "computeFault"]: { code: status, message } });
const neutronError = (status, type) => new Refusal(status, { NeutronError: { type, message: type } });

const thing = (name, more = {}) => ({ id: randomUUID(), name, ...more });

export function emptyProject({ hosts }) {
  const project_id = randomUUID().replaceAll("-", "");
  const networks = [
    thing("public", { "router:external": true }),
    thing("private", { project_id }),
    thing("isolated", { project_id }),
  ];
  return {
    id: project_id,
    hosts,
    floatingQuota: 50,
    buildMs: 0,
    networks,
    subnets: networks.map(({ id, name }) => thing(name, { network_id: id })),
    images: [thing("debian-12", { status: "active" })],
    flavors: ["small", "large", "huge"].map((name) => thing(name)),
    security_groups: ["default", "ssh"].map((name) => thing(name, { project_id })),
    ...{ servers: [], ports: [], floatingips: [], volumes: [], keypairs: [], server_groups: [], credentials: [] },
    /** By server id: its create request, its key and its host. */
    insides: new Map(),
  };
}

export function routesOf(project, later) {
  let addresses = 0;
  const newAddress = (prefix) => (project.hosts ? reserveAddress() : `${prefix}.${++addresses}`);
  function one(list, id, error = novaError(404, `${id} could not be found.`)) {
    const found = project[list].find((item) => item.id === id);
    if (!found) throw error;
    return found;
  }
  const remove = (list, item) => void project[list].splice(project[list].indexOf(item), 1);

  function page(key, items, query) {
    const { marker, ...filters } = query;
    const wanted = items.filter((item) =>
      Object.entries(filters).every(([field, value]) => [item[field]].flat().includes(value)),
    );
    const start = wanted.findIndex(({ id }) => id === marker) + 1;
    const shown = wanted.slice(start, start + PAGE);
    const href = `http://elsewhere.invalid/?marker=${shown.at(-1)?.id}`;
    const more = key === "images" ? { next: href } : { [`${key}_links`]: [{ rel: "next", href }] };
    return { [key]: shown, ...(shown.length === PAGE && more) };
  }
  const listing =
    (key) =>
    ({ query }) =>
      page(key, project[key], query);

  function shown(server) {
    const entries = project.ports
      .filter(({ device_id }) => device_id === server.id)
      .map((port) => [
        one("networks", port.network_id).name,
        [
          { addr: port.fixed_ips[0].ip_address, "OS-EXT-IPS:type": "fixed" },
          ...project.floatingips
            .filter(({ port_id }) => port_id === port.id)
            .map((ip) => ({ addr: ip.floating_ip_address, "OS-EXT-IPS:type": "floating" })),
        ],
      ]);
    const attached = project.volumes.filter(({ attachments }) => attachments[0]?.server_id === server.id);
    const volumes = attached.map(({ id, attachments }) => ({ id, delete_on_termination: attachments[0].deletes }));
    return { ...server, addresses: Object.fromEntries(entries), "os-extended-volumes:volumes_attached": volumes };
  }

  function addVolume(name = "") {
    project.volumes.push(thing(name, { status: "available", attachments: [] }));
    return project.volumes.at(-1);
  }

  async function build(server, asked) {
    if (server.flavor.original_name === "huge")
      return Object.assign(server, { status: "ERROR", fault: { message: "No valid host was found. " } });
    for (const { uuid, fixed_ip } of asked.networks) {
      const fixed_ips = [{ ip_address: fixed_ip ?? newAddress("192.168.50") }];
      project.ports.push(thing("", { project_id: project.id, device_id: server.id, network_id: uuid, fixed_ips }));
    }
    for (const [index, mapping] of (asked.block_device_mapping_v2 ?? []).entries()) {
      const volume = mapping.source_type === "volume" ? one("volumes", mapping.uuid) : addVolume();
      if (project.volumesFail && mapping.source_type !== "volume") {
        volume.status = "error";
        const message = `Build of instance ${server.id} aborted: Volume ${volume.id} did not finish being created.`;
        return Object.assign(server, { status: "ERROR", fault: { message } });
      }
      const device = `/dev/vd${"abcdef"[index + (server.image ? 1 : 0)]}`;
      Object.assign(volume, {
        status: "in-use",
        attachments: [{ server_id: server.id, device, deletes: Boolean(mapping.delete_on_termination) }],
      });
    }
    const inside = project.insides.get(server.id);
    const address = Object.values(shown(server).addresses)[0][0].addr;
    if (project.hosts && inside.publicKey)
      inside.host = await startHost({ address, authorizedKeys: [inside.publicKey] });
    server.status = "ACTIVE";
  }

  function createServer({ body: { server: asked } }) {
    const keypair = project.keypairs.find(({ name }) => name === asked.key_name);
    if (asked.key_name && !keypair) throw novaError(400, "Invalid key_name provided.");
    if (!Array.isArray(asked.networks))
      throw novaError(409, "Multiple possible networks found, use a Network ID to be more specific.");
    const { name, metadata = {}, tags = [], imageRef, flavorRef } = asked;
    const flavor = { original_name: one("flavors", flavorRef).name };
    const server = thing(name, { status: "BUILD", metadata, tags, flavor, image: imageRef ? { id: imageRef } : "" });
    project.servers.unshift(server);
    const inside = { asked, publicKey: keypair?.public_key };
    project.insides.set(server.id, inside);
    inside.built = later(project.buildMs, () => build(server, asked));
    return { server: { id: server.id } };
  }

  const detach = (volume) => Object.assign(volume, { status: "available", attachments: [] });

  function deleteServer({ ids: [id] }) {
    const server = one("servers", id);
    if (server.locked) throw novaError(409, `Instance ${id} is locked`);
    later(0, async () => {
      await project.insides.get(id)?.built;
      await project.insides.get(id)?.host?.stop();
      for (const port of project.ports.filter(({ device_id }) => device_id === id)) {
        for (const ip of project.floatingips.filter(({ port_id }) => port_id === port.id)) ip.port_id = null;
        remove("ports", port);
      }
      for (const volume of project.volumes.filter(({ attachments }) => attachments[0]?.server_id === id)) {
        if (volume.attachments[0].deletes) remove("volumes", volume);
        else detach(volume);
      }
      if (project.servers.includes(server)) remove("servers", server);
    });
  }

  function act({ ids: [id], body }) {
    const server = one("servers", id);
    const [action] = Object.keys(body);
    if (action.endsWith("lock")) return void Object.assign(server, { locked: action === "lock" });
    const [from, to] = {
      "os-stop": ["ACTIVE", "SHUTOFF"],
      "os-start": ["SHUTOFF", "ACTIVE"],
      reboot: ["ACTIVE", "ACTIVE"],
    }[action];
    if (server.status !== from || server["OS-EXT-STS:task_state"])
      throw novaError(409, `Cannot '${action}' instance ${id}`);
    server["OS-EXT-STS:task_state"] = action;
    later(20, () => Object.assign(server, { status: to, "OS-EXT-STS:task_state": null }));
  }

  async function associate(ip, port_id) {
    const port = port_id && one("ports", port_id, neutronError(404, "PortNotFound"));
    if (port && one("networks", port.network_id).name !== "private")
      throw neutronError(404, "ExternalGatewayForFloatingIPNotFound");
    if (port && project.floatingips.some((other) => other !== ip && other.port_id === port_id))
      throw neutronError(409, "FloatingIPPortAlreadyAssociated");
    Object.assign(ip, { port_id: port_id ?? null, revision_number: ip.revision_number + 1 });
    const host = port && project.insides.get(port.device_id)?.host;
    // It may have been stopped meanwhile.
    return () => host?.exec(`ip address add ${ip.floating_ip_address}/32 dev eth0`);
  }
  const floating = (id) => one("floatingips", id, neutronError(404, "FloatingIPNotFound"));
  function editable(id) {
    const server = one("servers", id);
    if (server.status === "BUILD" || server.status === "ERROR")
      throw novaError(409, `Instance ${id} is in ${server.status}`);
    return server;
  }

  return {
    "GET /compute/v2.1/servers/detail": ({ query }) =>
      page("servers", project.servers.filter(({ hidden }) => !hidden).map(shown), query),
    "GET /compute/v2.1/servers/*": ({ ids: [id] }) => ({ server: shown(one("servers", id)) }),
    "POST /compute/v2.1/servers": createServer,
    "DELETE /compute/v2.1/servers/*": deleteServer,
    "POST /compute/v2.1/servers/*/action": act,
    "POST /compute/v2.1/servers/*/metadata": ({ ids: [id], body }) => ({
      metadata: Object.assign(editable(id).metadata, body.metadata),
    }),
    "DELETE /compute/v2.1/servers/*/metadata/*": ({ ids: [id, key] }) => void delete editable(id).metadata[key],
    "PUT /compute/v2.1/servers/*/tags/*": ({ ids: [id, tag] }) => void editable(id).tags.push(tag),
    "DELETE /compute/v2.1/servers/*/tags/*": ({ ids: [id, tag] }) =>
      void Object.assign(editable(id), { tags: editable(id).tags.filter((other) => other !== tag) }),
    "DELETE /compute/v2.1/servers/*/os-volume_attachments/*": ({ ids: [, id] }) => void detach(one("volumes", id)),
    "GET /compute/v2.1/flavors/detail": listing("flavors"),
    "GET /compute/v2.1/os-server-groups": listing("server_groups"),
    "GET /compute/v2.1/os-availability-zone": () => ({ availabilityZoneInfo: [{ zoneName: "nova" }] }),
    "GET /compute/v2.1/os-keypairs": () => ({ keypairs: project.keypairs.map((keypair) => ({ keypair })) }),
    "POST /compute/v2.1/os-keypairs"({ body: { keypair } }) {
      if (project.keypairs.some(({ name }) => name === keypair.name)) throw novaError(409, "Key pair already exists.");
      project.keypairs.push({ ...keypair, id: keypair.name });
      return { keypair };
    },
    "DELETE /compute/v2.1/os-keypairs/*": ({ ids: [id] }) => remove("keypairs", one("keypairs", id)),

    "GET /image/v2/images": listing("images"),
    "GET /image/v2/images/*": ({ ids: [id] }) => one("images", id, new Refusal(404, "<html>No image found</html>")),

    ...Object.fromEntries(
      ["networks", "subnets", "ports", "floatingips"].map((key) => [`GET /network/v2.0/${key}`, listing(key)]),
    ),
    "GET /network/v2.0/security-groups": listing("security_groups"),
    async "POST /network/v2.0/floatingips"({ body: { floatingip: asked } }) {
      if (project.floatingips.length >= project.floatingQuota) throw neutronError(409, "OverQuota");
      const fields = {
        project_id: project.id,
        description: "",
        revision_number: 0,
        floating_ip_address: newAddress("10.99.0"),
      };
      const floatingip = thing(undefined, { ...fields, ...asked });
      const route = await associate(floatingip, asked.port_id);
      project.floatingips.push(floatingip);
      await route();
      return { floatingip };
    },
    async "PUT /network/v2.0/floatingips/*"({ ids: [id], body, headers }) {
      const expected = headers["if-match"];
      if (expected && expected !== `revision_number=${floating(id).revision_number}`)
        throw neutronError(412, "RevisionNumberConstraintFailed");
      await (await associate(floating(id), body.floatingip.port_id))();
      return { floatingip: floating(id) };
    },
    "DELETE /network/v2.0/floatingips/*": ({ ids: [id] }) => remove("floatingips", floating(id)),
    "PUT /network/v2.0/quotas/*": ({ body }) => void Object.assign(project, { floatingQuota: body.quota.floatingip }),

    "GET /volume/v3/*/volumes/detail": listing("volumes"),
    "GET /volume/v3/*/volumes/*": ({ ids: [, id] }) => ({ volume: one("volumes", id) }),
    "POST /volume/v3/*/volumes": ({ body }) => ({ volume: addVolume(body.volume.name) }),
    "DELETE /volume/v3/*/volumes/*"({ ids: [, id] }) {
      if (one("volumes", id).status === "in-use")
        throw novaError(400, "Invalid volume: Volume status must be available");
      remove("volumes", one("volumes", id));
    },

    "POST /identity/v3/users/*/application_credentials"() {
      project.credentials.push({ id: randomUUID(), secret: randomUUID() });
      return { application_credential: project.credentials.at(-1) };
    },
  };
}
