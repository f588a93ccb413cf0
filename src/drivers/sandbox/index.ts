import type { DriverDefinition } from "../driver.js";
import { settings } from "./settings.js";

export default {
  name: "sandbox",
  settings,
  open: async (provider, context) => new (await import("./driver.js")).SandboxDriver(provider.settings, context),
} satisfies DriverDefinition<typeof settings>;
