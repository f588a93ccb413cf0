import type { DriverDefinition } from "../driver.js";
import { settings } from "./settings.js";

export default {
  name: "ec2",
  settings,
  async open() {
    throw new Error("The ec2 driver can so far only read its settings.");
  },
} satisfies DriverDefinition<typeof settings>;
