// The fake Proxmox, with a stranger's guests in it. See ../clouds.mjs for what a cloud offers.
import { startProxmox } from "../../lab/proxmox/server.mjs";
import { onFakeApi } from "../on-fake-api.mjs";

export default async function (_login, namesakes, judge) {
  const fake = await startProxmox({ hosts: true });
  for (const [at, name] of ["bystander", ...namesakes].entries())
    fake.addGuest(500 + at, { name }, { status: "running" });
  return {
    ...onFakeApi(fake, judge, {
      classesOf: ({ method, operation }) => {
        return { change: method !== "GET", launch: operation.endsWith("/clone"), removal: method === "DELETE" };
      },
      machines: () =>
        fake.machines().map(({ vmid, config, status, host }) => {
          const token = /token=(\w+)/.exec(config.description)?.[1];
          return { id: vmid, name: config.name, token, host, state: JSON.stringify([status, config]) };
        }),
    }),
    extras: { tags: "salt" },
    secrets: [fake.secret, fake.password],
    lag: (ms) => Object.assign(fake.options, { taskMs: ms }),
    copy: (id, name) => fake.addGuest(600, { ...fake.guests.get(Number(id)).config, name }),
    rotated: () => ({ ...fake.passwordProvider, token: null }),
  };
}
