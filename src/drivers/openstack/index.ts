import type { DriverDefinition } from "../kit/index.js";
import { openstackSettings } from "./settings.js";

export default {
  name: "openstack",
  settings: openstackSettings,
  open: async (provider, context) => (await import("./driver.js")).openstackDriver(provider, context),
} satisfies DriverDefinition<typeof openstackSettings>;
