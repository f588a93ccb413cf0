import { expect } from "vitest";
import definition from "../../../src/drivers/ec2/index.js";
import { DriverBench } from "../../../src/testing.js";
import { field, startEc2 } from "../../lab/ec2.js";
import { tempDir } from "../../lab/index.js";

export function benchOn(ec2, settings = {}) {
  const patience = { api_timeout: 20, consistency_timeout: 20 };
  return DriverBench.open({
    definition,
    settings: { ...ec2.provider, ...ec2.profile, ...patience, ...settings },
    stateDir: tempDir(),
  });
}

/** An empty account, and the driver on it. */
export async function setUp(settings = {}, options = {}) {
  const ec2 = await startEc2(options);
  const bench = await benchOn(ec2, settings);
  const { signal } = bench;
  return {
    ec2,
    bench,
    make: async (name, extra = {}) => bench.create(await bench.request(name, extra)),
    check: async (extra) => bench.driver.check(await bench.spec("web1", extra), signal),
    run: (name, args = {}) => bench.driver.functions[name](args, signal),
    async act(name, id, args = {}) {
      const machine = (await bench.live()).find((one) => one.id === id);
      expect(machine).toBeDefined();
      return bench.driver.actions[name](machine, args, signal);
    },
    volume: async (zone = "us-east-1a") =>
      field(await ec2.call("CreateVolume", { AvailabilityZone: zone, Size: 1 }), "volumeId"),
  };
}

export const failureOf = (work) =>
  work.then(
    () => expect.unreachable("it should have failed"),
    (error) => error,
  );
