import { test } from "vitest";
import definition from "../../../src/drivers/digitalocean/index.js";
import { driverContract } from "../../../src/testing.js";
import { startDigitalOcean } from "../../lab/digitalocean.js";
import { PROFILE, QUICK } from "./bench.js";

const cases = driverContract(async () => {
  const { account, options } = await startDigitalOcean({ lagMs: 20 });
  return {
    definition,
    settings: { ...account.provider, ...PROFILE, ...QUICK },
    faultySettings: { size: "s-huge" },
    refusedSettings: { personal_access_token: "dop_v1_revoked" },
    async copy({ id }) {
      options.lagMs = 0;
      account.copyDroplet(id);
    },
  };
});

for (const { name, run } of cases) test(name, run);
