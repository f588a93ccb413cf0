import { driverName } from "../config/salt-cloud-keys.js";
import type { DriverDefinition } from "./driver.js";

/** The one list of built-in drivers. Messages, the schemas and docs/settings.md all follow it. */
const DRIVERS: Record<string, () => Promise<{ default: unknown }>> = {
  ec2: () => import("./ec2/index.js"),
  digitalocean: () => import("./digitalocean/index.js"),
  hetzner: () => import("./hetzner/index.js"),
  libvirt: () => import("./libvirt/index.js"),
  proxmox: () => import("./proxmox/index.js"),
  vmware: () => import("./vmware/index.js"),
  openstack: () => import("./openstack/index.js"),
  saltify: () => import("./saltify/index.js"),
  sandbox: () => import("./sandbox/index.js"),
};

export const BUILT_IN: string[] = Object.keys(DRIVERS);

/** A built-in driver, else the plug-in of that name or path, else `undefined`. */
export async function findDriver(name: string, configDir: string): Promise<DriverDefinition | undefined> {
  const load = BUILT_IN.includes(driverName(name)) && DRIVERS[driverName(name)];
  return load
    ? ((await load()).default as DriverDefinition)
    : (await import("./plugin.js")).loadPlugin(name, configDir);
}
