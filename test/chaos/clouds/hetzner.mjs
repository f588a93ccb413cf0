// The fake Hetzner, with a stranger's things in it. See ../clouds.mjs for what a cloud offers.
import { startHetzner } from "../../lab/hetzner/server.mjs";
import { onFakeApi } from "../on-fake-api.mjs";

export default async function ({ publicKey }, namesakes, judge) {
  const fake = await startHetzner({ hosts: true });
  for (const name of ["bystander", ...namesakes]) fake.addServer(name);
  fake.addKey("bystander", publicKey);
  fake.addNetwork("inner");
  const byId = (wanted) => fake.servers.find(({ id }) => `${id}` === `${wanted}`);
  return {
    ...onFakeApi(fake, judge, {
      classesOf: ({ method, operation }) => {
        return { change: method !== "GET", launch: operation === "POST /servers", removal: method === "DELETE" };
      },
      machines: () =>
        fake.servers.map(({ id, name, status, labels }) => {
          const state = JSON.stringify([status, labels]);
          return { id, name, state, token: labels["saltern-token"], host: fake.insides.get(id)?.host };
        }),
      others: () => fake.ssh_keys.map(({ name }) => ({ kind: "login key", id: name, marks: [name] })),
    }),
    extras: { networks: ["inner"] },
    secrets: [fake.token],
    lag: (ms) => Object.assign(fake.options, { actionMs: ms }),
    hide: (id, hidden) => fake.unlisted[hidden ? "add" : "delete"](byId(id)),
    // Hetzner gives no two servers one name.
    copy: (id, name) => fake.addServer(name === byId(id).name ? "copy" : name, { labels: { ...byId(id).labels } }),
    rotated: () => ({ ...fake.provider, key: fake.addToken() }),
  };
}
