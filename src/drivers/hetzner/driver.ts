import {
  byName,
  type Catalog,
  CloudError,
  cloudDriver,
  type Driver,
  type DriverContext,
  Findings,
  isMapping,
  type LoginKeys,
  type Machine,
  type Mapping,
  ONE_OF_A_NAME,
  orAbsent,
  type ProviderSpec,
  refusedWith,
  type ShownMachine,
  sha256,
} from "../kit/index.js";
import { serverActions } from "./actions.js";
import { type Named, namesOf, Project, type Server, type ServerAction } from "./api.js";
import { decodeLabels, encodeLabels, OWN_PREFIX, withoutOwn } from "./labels.js";
import { check, checkLabels, checkOffline, imageNames, serverRequest, wantsLoginKey } from "./request.js";
import { type HetznerSettings, locationOf, type ServerSpec } from "./settings.js";

const PHASES: Record<string, Machine["phase"]> = { running: "running", off: "stopped", stopping: "stopped" };

function read(server: Server): ShownMachine {
  const { id, name, status, image, public_net, labels, created } = server;
  // Hetzner names a server's IPv6 network, and sets up the first address in it.
  const publicIps = [public_net.ipv4?.ip, public_net.ipv6?.ip.replace(/::\/64$/, "::1")].flatMap((ip) => ip ?? []);
  const privateIps = server.private_net.flatMap(({ ip }) => ip ?? []);
  const summary = {
    ...{ id, name, image: image ? imageNames(image)[0] : null, size: server.server_type.name, state: status },
    ...{ private_ips: privateIps, public_ips: publicIps },
  };
  const location = server.location.name;
  const details = { ...summary, labels, created, location, datacenter: { location }, volumes: server.volumes ?? [] };
  const phase = PHASES[status] ?? "starting";
  return { id: `${id}`, name, phase, location, publicIps, privateIps, labels: decodeLabels(labels), summary, details };
}

function loginKeys(project: Project): LoginKeys {
  return {
    kind: "ssh-key",
    idOf: (_publicKey, token) => `saltern-${token}`,
    async add({ id, publicKey, intent, signal }) {
      const body = { name: id, public_key: publicKey };
      await project.rest.json("POST", "/ssh_keys", { body, intent, signal, repeatable: true }).catch((error) => {
        if (!refusedWith(error, /^uniqueness_error$/)) throw error;
        // An earlier attempt added it, so its entry in the journal must stand.
        return intent.sending();
      });
    },
    async remove({ id, signal }) {
      for (const key of await project.list<Named>("/ssh_keys", signal, { name: id })) {
        await project.rest.json("DELETE", `/ssh_keys/${key.id}`, { signal }).catch(orAbsent);
      }
    },
  };
}

async function catalog(project: Project, kind: Catalog, signal: AbortSignal): Promise<Mapping> {
  if (kind !== "images") return byName<Named>(await project.all(kind === "sizes" ? "server_types" : kind, signal));
  const named = (await project.all(kind, signal)).map((image) => ({
    id: image.id,
    name: image.name ?? image.description,
    image,
  }));
  return byName(named, ({ image }) => image);
}

function observe(server: Server, { settings }: ServerSpec): Mapping {
  const spelt = (names: string[], written = ""): string | undefined => (names.includes(written) ? written : names[0]);
  const shared = Object.entries(server.labels).filter(([key]) => Object.hasOwn(settings.labels, key));
  return {
    ...(server.image && { image: spelt(imageNames(server.image), settings.image) }),
    ...(settings.location && { location: server.location.name }),
    size: spelt(namesOf(server.server_type), settings.size),
    labels: Object.fromEntries(shared),
  };
}

export function hetznerDriver(
  provider: ProviderSpec<HetznerSettings>,
  context: DriverContext,
): Driver<HetznerSettings> {
  const project = new Project(provider, context.report);
  const putLabels = async ({ id }: Server, labels: Mapping, signal: AbortSignal): Promise<void> => {
    await project.rest.json("PUT", `/servers/${id}`, { body: { labels }, signal });
  };
  return cloudDriver<HetznerSettings, Server>(provider, {
    title: "Hetzner",
    noun: "server",
    // No call of the API names the project, so the token stands for it.
    account: `hetzner:${sha256(provider.settings.key.trim()).slice(0, 16)}`,
    locationOf,
    wantsLoginKey,
    read,
    loginKeys: loginKeys(project),
    settingsFor: async ({ settings: { user_data } }) => (user_data === undefined ? {} : { userdata: user_data }),
    checkOffline,
    check: (spec, signal) => check(project, spec, signal),
    list: (_locations, signal) => project.list("/servers", signal),
    get: (id, _location, signal) => project.server(id, signal),
    withToken: (token, _location, signal) =>
      project.list("/servers", signal, { label_selector: `${OWN_PREFIX}token==${token}` }),

    async launch({ spec, labels, userdata, loginKeyId, intent, announce, signal }) {
      const found = new Findings(spec);
      const request = await serverRequest(project, spec, found, signal);
      found.throwIfAny();
      const { size, image } = spec.settings;
      announce("requesting", "requesting instance", {
        kwargs: { name: spec.name, size, image, location: request.location },
      });
      const body = {
        ...request,
        ssh_keys: loginKeyId ? [...request.ssh_keys, loginKeyId] : request.ssh_keys,
        labels: { ...spec.settings.labels, ...encodeLabels(labels) },
        user_data: userdata,
      };
      const { server } = await project.rest.json<{ server?: Server }>("POST", "/servers", { body, intent, signal });
      if (!server) throw project.rest.strange("POST /servers");
      return `${server.id}`;
    },
    setUp(id, { spec, signal }) {
      const actions = () => project.list<ServerAction>(`/servers/${id}/actions`, signal);
      return project.finished(`Hetzner to make server ${id}`, actions, signal, spec.settings);
    },
    busy: ({ locked }) => locked,
    setLabels: (server, labels, signal) =>
      putLabels(server, { ...withoutOwn(server.labels), ...encodeLabels(labels) }, signal),

    noAddressFix: "Check ssh_interface, networks and public_net.",
    keySetting: "private_key",

    async remove({ id, name, status, protection, volumes = [] }, removal) {
      const { signal } = removal.request;
      if (protection.delete) {
        const fix = "Turn its protection off in Hetzner's console.";
        throw new CloudError("termination-protected", `${name} is protected from deletion.`, { fix });
      }
      if (status !== "deleting") await project.perform("DELETE", `/servers/${id}`, { signal }).catch(orAbsent);
      for (const volume of volumes) removal.keep(`volume ${volume}`, "saltern did not make it");
      removal.output.Destroyed = `${name} was destroyed.`;
    },

    settingKinds: {
      fixed: [
        "image",
        "size",
        "location",
        "datacenter",
        "networks",
        "firewalls",
        "volumes",
        "placement_group",
        "public_net",
      ],
      tags: ["labels"],
    },
    observe,
    retag(server, spec, before, signal) {
      const found = new Findings(spec);
      checkLabels(spec, found);
      found.throwIfAny();
      const old = isMapping(before.labels) ? before.labels : {};
      const others = Object.entries(server.labels).filter(([key]) => !Object.hasOwn(old, key));
      return putLabels(server, { ...Object.fromEntries(others), ...spec.settings.labels }, signal);
    },
    blocksSuccessor: ({ settings }) =>
      settings.volumes.length > 0 ? "it attaches a volume that exists" : ONE_OF_A_NAME,
    catalog: (kind, signal) => catalog(project, kind, signal),
    actions: (machines) => serverActions(project, machines),
    functions: {
      list_ssh_keys: async (_args, signal) => byName(await project.all("ssh_keys", signal)),
    },
  });
}
