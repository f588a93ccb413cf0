import { SalternError } from "../../common/errors.js";
import type { DriverDefinition } from "../driver.js";
import { digitalOceanSettings } from "./settings.js";

export default {
  name: "digitalocean",
  settings: digitalOceanSettings,
  async open() {
    throw new SalternError(
      "driver-unavailable",
      "The digitalocean driver checks settings, and cannot yet make droplets.",
    );
  },
} satisfies DriverDefinition<typeof digitalOceanSettings>;
