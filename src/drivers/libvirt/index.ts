import type { DriverDefinition } from "../kit/index.js";
import { libvirtSettings } from "./settings.js";

export default {
  name: "libvirt",
  settings: libvirtSettings,
  open: async (provider, context) => (await import("./driver.js")).libvirtDriver(provider, context),
} satisfies DriverDefinition<typeof libvirtSettings>;
