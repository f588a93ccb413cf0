import definition from "../../../src/drivers/digitalocean/index.js";
import { DriverBench } from "../../../src/testing.js";
import { startDigitalOcean } from "../../lab/digitalocean.js";

export const PROFILE = { image: "debian-12-x64", size: "s-1vcpu-1gb", location: "nyc3" };
export const QUICK = { wait_for_ip_interval: 0.02, consistency_timeout: 0.5 };
export const publicKey = (seed: string) => `ssh-ed25519 AAAA${Buffer.from(seed.padEnd(48, ".")).toString("base64")}`;

export const benchFor = (account, settings = {}) =>
  DriverBench.open({ definition, stateDir: "", settings: { ...account.provider, ...PROFILE, ...QUICK, ...settings } });

/** A fake with one domain, and the driver opened on it. */
export async function ocean(options = {}, settings = {}) {
  const fake = await startDigitalOcean(options);
  const { account } = fake;
  account.domains.set("example.com", []);
  const bench = await benchFor(account, settings);
  /** All that saltern asks of the driver for a new machine. */
  async function createAndLogIn(request) {
    const machine = await bench.create(request);
    await bench.driver.afterLogin(machine, request.journal, request.signal);
    return machine;
  }
  return {
    createAndLogIn,
    fake,
    account,
    bench,
    make: async (name: string, extra = {}, labels = {}) => createAndLogIn(await bench.request(name, extra, labels)),
    run: (name: string, args = {}) => bench.driver.functions[name](args, bench.signal),
    names: () => account.droplets.map(({ name }) => name),
    records: (domain = "example.com") =>
      account.domains.get(domain).map(({ name, type, data }) => `${name} ${type} ${data}`),
  };
}
