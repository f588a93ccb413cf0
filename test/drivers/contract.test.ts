import { describe, expect, test } from "vitest";
import pool from "../../examples/saltern-driver-pool/index.js";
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
  pool: { definition: pool, settings: { pool: ["192.0.2.1", "192.0.2.2"] }, faultySettings: { pool: [] } },
};

describe.each(Object.entries(subjects))("%s", (_name, subject) => {
  for (const { name, run } of driverContract(subject)) test(name, run);
});

const FLAWS = {
  "one token makes one machine": (driver) => ({
    create: (request) => driver.create(request.resumed ? { ...request, labels: { token: "other" } } : request),
  }),
  "listed with its labels": (driver) => ({
    list: async () => (await driver.list()).map((machine) => ({ ...machine, labels: {} })),
  }),
  "rollback finds a machine by its token": (driver) => ({
    destroy: (request) => driver.destroy({ ...request, token: undefined }),
  }),
  "removes no live one": (driver) => ({
    destroy: (request) => driver.destroy({ ...request, machineId: undefined }),
  }),
  "agree with the listing": (driver) => ({
    relabel: (machine, { minionId }, signal) => driver.relabel(machine, { minionId }, signal),
  }),
  "check tells good settings from faulty ones": () => ({ check: async () => [] }),
  "is not taken for an empty one": () => ({}),
};

test.each(Object.entries(FLAWS))('a driver that breaks "%s" fails it', async (rule, flaw) => {
  const open = async (...args) => {
    const driver = await pool.open(...args);
    return { ...driver, ...flaw(driver) };
  };
  const cases = driverContract({ ...subjects.pool, definition: { ...pool, open }, refusedSettings: { pool: [] } });
  await expect(cases.find(({ name }) => name.includes(rule)).run()).rejects.toMatchObject({ code: "ERR_ASSERTION" });
});
