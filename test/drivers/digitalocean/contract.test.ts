import { test } from "vitest";
import definition from "../../../src/drivers/digitalocean/index.js";
import { driverContract } from "../../../src/testing.js";
import { startDigitalOcean } from "../../lab/digitalocean.js";
import { PROFILE, QUICK } from "./bench.js";

const cases = driverContract(async () => ({
  definition,
  settings: { ...(await startDigitalOcean({ lagMs: 20 })).account.provider, ...PROFILE, ...QUICK },
  faultySettings: { size: "s-huge" },
  refusedSettings: { personal_access_token: "dop_v1_revoked" },
}));

for (const { name, run } of cases) test(name, run);
