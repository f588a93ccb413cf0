import {
  byName,
  CloudError,
  cloudDriver,
  type Driver,
  type DriverContext,
  type LaunchRequest,
  type LoginKeys,
  type Mapping,
  messageOf,
  needsLogin,
  SharedPoll,
} from "../kit/index.js";
import { Api } from "./api.js";
import { Catalog, Lookup, listOf } from "./catalog.js";
import { check, checkOffline, otherSpellings } from "./check.js";
import { functions, powerActions } from "./commands.js";
import { attachFloatingIps, releaseFloatingIps } from "./floating-ips.js";
import { resolveFields } from "./request.js";
import {
  addressIn,
  getServer,
  imageIdOf,
  labelMetadata,
  listServers,
  OWN_KEYS,
  PREFIX,
  pathOf,
  retag,
  type Server,
  setMetadata,
  taskOf,
  toMachine,
} from "./servers.js";
import { type OpenStackProvider, type OpenStackSettings, SERVER_KEYS, type ServerSpec } from "./settings.js";
import { clearVolumes, expectVolumes, noteVolumes, secureVolumes } from "./volumes.js";

const CATALOGS = { images: "image", sizes: "flavor", locations: "availability_zone" } as const;
const USERNAMES = ["root", "ubuntu", "debian", "cloud-user", "rocky", "almalinux", "fedora", "centos"];
/** Up to this many servers are polled one by one; more share a listing. */
const FEW = 5;

const base64 = (text: string): string => Buffer.from(text).toString("base64");

async function launch(api: Api, catalog: Catalog, request: LaunchRequest<OpenStackSettings>): Promise<string> {
  const { spec, labels, userdata, loginKeyId, journal, intent, announce, signal } = request;
  const { settings, name } = spec;
  const { hints, ...fields } = await resolveFields(new Lookup(catalog, spec, signal));
  const server = {
    ...fields,
    key_name: fields.key_name ?? loginKeyId,
    user_data: userdata && base64(userdata),
    personality:
      settings.files && Object.entries(settings.files).map(([path, text]) => ({ path, contents: base64(text) })),
    config_drive: settings.config_drive,
    adminPass: settings.admin_pass,
    "OS-DCF:diskConfig": settings.disk_config,
    ...Object.fromEntries(Object.entries(settings.extra).filter(([key]) => !SERVER_KEYS.includes(key))),
    name,
    metadata: { ...settings.meta, ...labelMetadata(labels) },
    // Nova can search by tag, and not by metadata.
    tags: [...settings.tags, PREFIX + labels.token],
  };
  // Stein's version knows a volume's type, and no longer takes `files`.
  const headers = fields.block_device_mapping_v2?.some(({ volume_type }) => volume_type)
    ? { "x-openstack-nova-api-version": "2.67" }
    : undefined;
  await expectVolumes(journal, labels.token, fields);
  announce("requesting", "requesting instance", { kwargs: { name, image: settings.image, size: settings.size } });
  const call = { body: { server, "os:scheduler_hints": hints }, headers, intent, signal };
  return (await api.call<{ server: Server }>("compute", "POST", "/servers", call)).server.id;
}

function keyPairs(api: Api): LoginKeys {
  return {
    kind: "key-pair",
    idOf: (_publicKey, token) => `saltern-${token}`,
    async add({ id: name, publicKey: public_key, intent, signal }) {
      const call = { body: { keypair: { name, public_key } }, repeatable: true, intent, signal };
      await api.call("compute", "POST", "/os-keypairs", call).catch((error) => {
        if (!(error instanceof CloudError && error.status === 409)) throw error;
      });
    },
    remove: ({ id, signal }) => api.remove("compute", `/os-keypairs/${id}`, { signal }),
    copiedAtLaunch: true,
  };
}

function blocksSuccessor({ settings }: ServerSpec): string | undefined {
  const { ips, nics = [], volumes, boot_volume, root_volume } = settings;
  if (ips.length > 0) return "its floating address is fixed";
  if (nics.some((nic) => Object.keys(nic).some((key) => /port|fixed/.test(key)))) return "its port or address is fixed";
  const mappings = [...(settings.block_device_mapping ?? []), ...settings.block_device_mapping_v2];
  const mapped = mappings.some((one) => one.volume_id || one.source_type === "volume");
  return mapped || volumes.length > 0 || boot_volume || root_volume ? "it attaches a volume that exists" : undefined;
}

async function observe(
  catalog: Catalog,
  server: Server,
  { settings }: ServerSpec,
  signal: AbortSignal,
): Promise<Mapping> {
  const flavorName = server.flavor?.original_name;
  const flavor = (await catalog.all("flavor", signal)).find(({ id }) => id === settings.size);
  const imageId = imageIdOf(server);
  // An image that has been deleted since has no name to compare.
  const image = imageId && (settings.image === imageId ? imageId : (await catalog.imageById(imageId, signal))?.name);
  const { metadata = {}, tags = [] } = server;
  return {
    ...(settings.size && flavorName && { size: flavor?.name === flavorName ? settings.size : flavorName }),
    ...(settings.image && image && { image }),
    meta: Object.fromEntries(Object.entries(metadata).filter(([key]) => key in settings.meta)),
    tags: settings.tags.filter((tag) => tags.includes(tag)),
  };
}

export function openstackDriver(provider: OpenStackProvider, { report }: DriverContext): Driver<OpenStackSettings> {
  const api = new Api(provider, report);
  const catalog = new Catalog(api);

  async function byId(ids: string[], signal: AbortSignal): Promise<Map<string, Server | undefined>> {
    const listed = ids.length > FEW ? await listServers(api, signal) : [];
    const find = async (id: string) => listed.find((server) => server.id === id) ?? getServer(api, id, signal);
    return new Map(await Promise.all(ids.map(async (id) => [id, await find(id)] as const)));
  }

  return cloudDriver<OpenStackSettings, Server>(provider, {
    title: "OpenStack",
    noun: "server",
    async account(signal) {
      const { project, region } = await api.session(signal);
      return `project ${project} in ${region}`;
    },
    settingsFor: async (spec) => otherSpellings(spec),
    check: (spec, signal) => check(catalog, spec, signal),
    checkOffline,
    catalog: async (kind, signal) => byName(await listOf(api, CATALOGS[kind], signal)),

    async list(_locations, signal) {
      const servers = await listServers(api, signal);
      const images = [...new Set(servers.map(imageIdOf))].filter(Boolean);
      await Promise.all(images.map((id) => catalog.imageById(id, signal))).catch((error) => {
        signal.throwIfAborted();
        report({ type: "notice", message: `Images are shown by their ids. ${messageOf(error)}` });
      });
      return servers;
    },
    get: (id, _location, signal) => getServer(api, id, signal),
    withToken: (token, _location, signal) => listServers(api, signal, { tags: PREFIX + token }),
    poll: () => new SharedPoll(byId, provider.settings.wait_for_ip_interval * 20),
    read: (server) => toMachine(server, catalog.imageNames),

    launch: (request) => launch(api, catalog, request),
    loginKeys: keyPairs(api),
    wantsLoginKey: (spec) => {
      const { ssh_key_name, ssh_key_file, key_filename, instance_id } = spec.settings;
      return needsLogin(spec) && !(ssh_key_name || ssh_key_file || key_filename || instance_id);
    },
    adopts: ({ settings }) => settings.instance_id,
    failure: ({ status, fault }) => (status === "ERROR" ? (fault?.message ?? "it is in ERROR") : undefined),
    busy: (server) => taskOf(server) !== undefined,
    async attach(server, request) {
      const { instance_id, wait_for_metadata } = request.spec.settings;
      await noteVolumes(request.journal, server);
      if (!instance_id) await attachFloatingIps(catalog, server, request);
      request.waitUntil(({ metadata }) => {
        const unmet = Object.entries(wait_for_metadata).find(([key, value]) => metadata?.[key] !== value);
        return unmet && `lacks the metadata ${unmet.join("=")}`;
      });
    },
    setLabels: (server, labels, signal) => setMetadata(api, server, labelMetadata(labels), OWN_KEYS, signal),
    address: (machine, spec) => addressIn(machine, spec, spec.settings.ssh_interface),
    noAddressFix: "Check ssh_interface, protocol and ignore_cidr.",
    keySetting: "ssh_key_file",
    login(machine, spec) {
      const { salt_interface, salt_host } = spec.settings;
      const saltAddress = salt_host ?? (salt_interface && addressIn(machine, spec, salt_interface));
      if (salt_interface && !saltAddress)
        throw new CloudError("no-address", `${machine.name} has no address in ${salt_interface}.`);
      return { usernames: USERNAMES, saltAddress };
    },

    async remove(server, removal) {
      await secureVolumes(api, server, removal);
      await api.remove("compute", pathOf(server.id), { signal: removal.request.signal });
    },
    async cleanUp(removal) {
      await releaseFloatingIps(api, removal);
      await clearVolumes(api, removal);
    },

    actions: (machines) => powerActions(api, machines),
    functions: functions(api),
    settingKinds: {
      fixed: [
        ...["image", "size", "flavor", "availability_zone", "group", "scheduler_hints", "ssh_key_name", "config_drive"],
        ...["network", "nics", "security_groups", "auto_ip", "ips", "ip_pool", "nat_destination"],
        ...[
          "boot_from_volume",
          "boot_volume",
          "root_volume",
          "volume_size",
          "volume_type",
          "terminate_volume",
          "volumes",
        ],
        ...["block_device_mapping", "block_device_mapping_v2", "disk_config"],
      ],
      tags: ["meta", "tags"],
    },
    observe: (server, spec, signal) => observe(catalog, server, spec, signal),
    retag: (server, spec, before, signal) => retag(api, server, spec, before, signal),
    blocksSuccessor,
  });
}
