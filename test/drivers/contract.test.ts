import { describe, test } from "vitest";
import saltify from "../../src/drivers/saltify/index.js";
import sandbox from "../../src/drivers/sandbox/index.js";
import { driverContract } from "../../src/testing.js";

const subjects = {
  saltify: {
    definition: saltify,
    settings: { ssh_host: "192.0.2.7" },
    faultySettings: { wake_on_lan_mac: "02:00:00:00:00:01" },
  },
  sandbox: { definition: sandbox, settings: { deploy: false }, faultySettings: { salt: "real" } },
};

describe.each(Object.entries(subjects))("%s", (_name, subject) => {
  for (const { name, run } of driverContract(subject)) test(name, run);
});
