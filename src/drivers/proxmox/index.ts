import type { DriverDefinition } from "../kit/index.js";
import { proxmoxSettings } from "./settings.js";

export default {
  name: "proxmox",
  settings: proxmoxSettings,
  open: async (provider, context) => (await import("./driver.js")).proxmoxDriver(provider, context),
} satisfies DriverDefinition<typeof proxmoxSettings>;
