// Lends out hosts from a fixed pool. A lease is a file named for its host, where a cloud's driver would call an API.
// A host that is given back is not wiped: its minion loses its key on the master, and stays installed.
import { link, mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import * as z from "zod";

const settings = z.object({
  pool: z.array(z.string()).describe("The addresses of the hosts to lend out.").default([]),
});

function toMachine({ name, address, labels }) {
  const summary = { id: address, image: "", size: "", state: "running", private_ips: [address], public_ips: [] };
  const details = { ...summary, name };
  return { id: address, name, phase: "running", publicIps: [], privateIps: [address], labels, summary, details };
}

/** Takes one kind of failure for an answer. Any other means "could not ask", and is thrown. */
const ifFailsWith = (code, answer) => (error) => {
  if (error.code !== code) throw error;
  return answer;
};

/** @type {import("saltern/testing").DriverDefinition<typeof settings>["open"]} */
async function open(provider, { stateDir }) {
  const { pool } = provider.settings;
  const fileOf = (address) => join(stateDir, `${encodeURIComponent(address)}.json`);

  async function leases() {
    const texts = await Promise.all(pool.map((address) => readFile(fileOf(address)).catch(ifFailsWith("ENOENT"))));
    return texts.filter(Boolean).map((text) => JSON.parse(text));
  }

  /** The name and labels are stored in the one step that takes the host, so no crash leaves it nameless. */
  async function take(lease) {
    const draft = join(stateDir, `${lease.labels.token}.draft`);
    await mkdir(stateDir, { recursive: true });
    await writeFile(draft, JSON.stringify({ format: 1, ...lease }));
    return link(draft, fileOf(lease.address))
      .then(() => true, ifFailsWith("EEXIST", false))
      .finally(() => rm(draft));
  }

  return {
    account: `pool:${stateDir}`,
    async check(spec) {
      if (spec.settings.pool.length > 0 && `${spec.settings.pool}` === `${pool}`) return [];
      const message = "pool must list the hosts, in the provider.";
      return [{ code: "bad-pool", at: spec.positionOf("pool"), message, fix: "Write pool: [ADDRESS, ...] there." }];
    },
    list: async () => (await leases()).map(toMachine),
    async create({ spec: { name }, labels }) {
      const earlier = (await leases()).find((lease) => lease.labels.token === labels.token);
      if (earlier) return toMachine(earlier);
      for (const address of pool) {
        if (await take({ name, address, labels })) return toMachine({ name, address, labels });
      }
      throw new Error(`All ${pool.length} hosts of the pool are lent out.`);
    },
    access: ({ id }) => ({ host: id, usernames: ["root"], saltAddress: id }),
    async destroy({ machine, token, keepMachine }) {
      // By token, not by address: the host may have been lent to another machine since.
      const lease = (await leases()).find(({ labels }) => labels.token === (machine?.labels.token ?? token));
      if (lease && !keepMachine) await rm(fileOf(lease.address));
      return { output: { returned: lease?.address }, leftBehind: [] };
    },
    catalog: async () => ({}),
    actions: {},
    functions: {
      async list_free() {
        const lent = (await leases()).map(({ address }) => address);
        return pool.filter((address) => !lent.includes(address));
      },
    },
  };
}

export default { name: "pool", settings, open };
