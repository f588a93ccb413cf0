import type { DriverDefinition } from "../kit/index.js";
import { digitalOceanSettings } from "./settings.js";

export default {
  name: "digitalocean",
  settings: digitalOceanSettings,
  open: async (provider, context) => (await import("./driver.js")).digitalOceanDriver(provider, context),
} satisfies DriverDefinition<typeof digitalOceanSettings>;
