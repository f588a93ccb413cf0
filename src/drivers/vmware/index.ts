import type { DriverDefinition } from "../kit/index.js";
import { vmwareSettings } from "./settings.js";

export default {
  name: "vmware",
  settings: vmwareSettings,
  open: async (provider, context) => (await import("./driver.js")).vmwareDriver(provider, context),
} satisfies DriverDefinition<typeof vmwareSettings>;
