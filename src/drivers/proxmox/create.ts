import {
  CloudError,
  type CreateRequest,
  keyToLetIn,
  type LaunchRequest,
  type Mapping,
  patienceOf,
  retrying,
} from "../kit/index.js";
import type { Cluster, Form } from "./api.js";
import { changeGuest, configure, guestById, isUnconfigured, labelsOf, notesWith, pathOf, power } from "./guests.js";
import { mergeAdapter } from "./parameters.js";
import { checkedPlan, hasCloudInit } from "./plan.js";
import type { GuestSpec, ProxmoxSettings } from "./settings.js";

const withKey = (keys: string, key: string): string => (keys.includes(key) ? keys : `${keys.trim()}\n${key}`.trim());

/** Adds the login key to those that cloud-init installs. */
function cloudInitLogin(spec: GuestSpec, config: Mapping, loginKey: string): Form {
  const keys = decodeURIComponent(`${config.sshkeys ?? ""}`);
  if (!hasCloudInit(config) || keys.includes(loginKey)) return {};
  // With no ciuser the key would go to the image's default user, whose name Proxmox does not know.
  const ciuser = spec.settings.ssh_username?.[0] ?? `${config.ciuser ?? "root"}`;
  return { sshkeys: encodeURIComponent(withKey(keys, loginKey)), ciuser };
}

/** Makes or clones the guest, and waits for that task. `/cluster/nextid` reserves nothing, so a taken VMID is passed over. */
export async function launch(cluster: Cluster, asked: LaunchRequest<ProxmoxSettings>): Promise<string> {
  const { spec, labels, intent, remember, announce, signal } = asked;
  const loginKey = await keyToLetIn(asked);
  const { type, node, vmid, source, request, config } = await checkedPlan(cluster, spec, signal);
  const naming = { [type === "qemu" ? "name" : "hostname"]: spec.name };
  announce("requesting", "requesting instance", { kwargs: { node, technology: type, ...naming } });

  function call(id: string): [path: string, form: Form] {
    const description = notesWith(config.description ?? source?.config.description, { ...labels, id }, Boolean(source));
    if (source) return [`${pathOf(source)}/clone`, { ...request, ...naming, description, newid: id }];
    const forRoot = (key: string): Form => ({ "ssh-public-keys": withKey(request["ssh-public-keys"] ?? "", key) });
    const login = loginKey && (type === "lxc" ? forRoot(loginKey) : cloudInitLogin(spec, config, loginKey));
    return [`/nodes/${node}/${type}`, { ...request, ...config, ...login, ...naming, description, vmid: id }];
  }
  async function attempt(): Promise<string> {
    const id = vmid ?? `${await cluster.get("/cluster/nextid", signal)}`;
    remember({ id });
    await cluster.perform("POST", ...call(id), { intent, signal }, spec.settings.wait_for_ip_timeout);
    return id;
  }
  const { apiMs } = patienceOf(cluster.settings);
  const patience = ({ reason }: CloudError) => (reason === "busy" || (reason === "vmid-taken" && !vmid) ? apiMs : 0);
  return retrying(attempt, { timeoutMs: apiMs, signal, patience });
}

/** Gives a clone the profile's settings, and starts the guest. */
export async function setUp(cluster: Cluster, id: string, request: CreateRequest<ProxmoxSettings>): Promise<void> {
  const { spec, labels, signal } = request;
  const guest = await guestById(cluster, id, signal);
  const gone = new CloudError("machine-gone", `The guest ${id} was removed before it ran.`);
  if (!guest || labelsOf(guest).token !== labels.token) throw gone;
  const isThere = await changeGuest(cluster, guest, signal, async (now) => {
    // The mark goes in the same call as the settings, since to send a new disk twice would make two.
    if (isUnconfigured(now)) {
      const { config } = await checkedPlan(cluster, spec, signal);
      const values = Object.entries(config).map(([key, value]) => [
        key,
        /^net\d+$/.test(key) ? mergeAdapter(now.config[key], value) : value,
      ]);
      const loginKey = await keyToLetIn(request);
      const login = loginKey && now.type === "qemu" && cloudInitLogin(spec, { ...now.config, ...config }, loginKey);
      const description = notesWith(now.config.description, labelsOf(now));
      await configure(cluster, now, { ...Object.fromEntries(values), ...login, description }, signal);
    }
    await power(cluster, now, "start", signal);
  });
  if (!isThere) throw gone;
}
