import type { DriverDefinition } from "../kit/index.js";
import { settings } from "./settings.js";

export default {
  name: "ec2",
  settings,
  open: async (provider, context) => (await import("./driver.js")).ec2Driver(provider, context),
} satisfies DriverDefinition<typeof settings>;
