import type { DriverDefinition } from "../kit/index.js";
import { hetznerSettings } from "./settings.js";

export default {
  name: "hetzner",
  settings: hetznerSettings,
  open: async (provider, context) => (await import("./driver.js")).hetznerDriver(provider, context),
} satisfies DriverDefinition<typeof hetznerSettings>;
