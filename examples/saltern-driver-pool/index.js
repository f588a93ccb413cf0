// Lends out hosts from a fixed pool. A lease is a file named for its host, where a cloud's driver would call an API.
// A host that is given back is not wiped: its minion loses its key on the master, and stays installed.
import { randomUUID } from "node:crypto";
import { link, mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { CloudError, cloudDriver } from "saltern/driver-kit";
import * as z from "zod";

const settings = z.object({
  pool: z.array(z.string()).describe("The addresses of the hosts to lend out.").default([]),
});

/** Takes one kind of failure for an answer. Any other means "could not ask", and is thrown. */
const ifFailsWith = (code, answer) => (error) => {
  if (error.code !== code) throw error;
  return answer;
};

/** @type {import("saltern/driver-kit").DriverDefinition<typeof settings>["open"]} */
async function open(provider, { stateDir }) {
  const { pool } = provider.settings;
  const fileOf = (address) => join(stateDir, `${encodeURIComponent(address)}.json`);
  const get = (address) => readFile(fileOf(address), "utf8").then(JSON.parse, ifFailsWith("ENOENT"));
  const list = async () => (await Promise.all(pool.map(get))).filter(Boolean);

  /** Puts a whole lease in place in one step, so no crash leaves half of one. `link` fails if the host is taken. */
  async function store(lease, putInPlace) {
    const draft = join(stateDir, `${randomUUID()}.draft`);
    await mkdir(stateDir, { recursive: true });
    await writeFile(draft, JSON.stringify({ format: 1, ...lease }));
    await putInPlace(draft, fileOf(lease.address)).finally(() => rm(draft, { force: true }));
    return true;
  }

  return cloudDriver(provider, {
    title: "The pool",
    noun: "lease",
    account: `pool:${stateDir}`,
    // A host that was given back is lent again under the same address.
    reusesIds: true,
    list,
    get,
    read({ name, address, labels }) {
      const summary = { id: address, image: "", size: "", state: "running", private_ips: [address], public_ips: [] };
      const details = { ...summary, name };
      return { id: address, name, phase: "running", publicIps: [], privateIps: [address], labels, summary, details };
    },
    async check(spec) {
      if (spec.settings.pool.length > 0 && `${spec.settings.pool}` === `${pool}`) return [];
      const message = "pool must list the hosts, in the provider.";
      return [{ code: "bad-pool", at: spec.positionOf("pool"), message, fix: "Write pool: [ADDRESS, ...] there." }];
    },
    async launch({ spec: { name }, labels }) {
      for (const address of pool) {
        const lease = { name, address, labels: { ...labels, id: address } };
        if (await store(lease, link).catch(ifFailsWith("EEXIST", false))) return address;
      }
      throw new CloudError("cloud-refused", `All ${pool.length} hosts of the pool are lent out.`);
    },
    setLabels: (lease, labels) => store({ ...lease, labels }, rename),
    async remove({ address }, { output }) {
      await rm(fileOf(address), { force: true });
      output.returned = address;
    },
    functions: {
      async list_free() {
        const lent = (await list()).map(({ address }) => address);
        return pool.filter((address) => !lent.includes(address));
      },
    },
  });
}

export default { name: "pool", settings, open };
