// The fake DigitalOcean, with a stranger's things in it. See ../clouds.mjs for what a cloud offers.
import { setTimeout as pause } from "node:timers/promises";
import { startDigitalOcean } from "../../lab/digitalocean/server.mjs";

const DOMAIN = "example.test";

function classesOf({ operation }) {
  const [method] = operation.split(" ");
  return { any: true, change: method !== "GET", launch: operation === "POST /droplets", removal: method === "DELETE" };
}

async function inflict({ kind, after, status, ms }) {
  if (kind === "cloud-lost") return after ? "drop-reply" : "drop-request";
  if (kind === "cloud-throttled") return { status: 429 };
  if (kind === "cloud-failed") return { status, after: after && status === 500 };
  return after ? { holdReply: pause(ms) } : pause(Math.min(ms, 500));
}

export default async function digitalOcean({ publicKey }, namesakes, judge) {
  const fake = await startDigitalOcean({ hosts: true });
  const { account } = fake;
  for (const name of ["bystander", ...namesakes]) account.addDroplet(name);
  account.addKey("bystander", publicKey);
  account.addRecord(DOMAIN, { type: "A", name: "bystander", data: "198.18.0.1" });
  const doubled = new Set();
  fake.onRequest((request) => {
    for (const one of account.droplets)
      if (account.droplets.some((other) => other.name === one.name && tokenOf(other) !== tokenOf(one)))
        doubled.add(one.name);
    const { fault, beforeReply } = judge(classesOf(request));
    return fault ? inflict(fault) : beforeReply && { holdReply: pause(0).then(beforeReply) };
  });
  const hostOf = ({ id }) => account.insides.get(id)?.host;
  const tokenOf = ({ tags }) => tags.find((tag) => tag.startsWith("saltern:token:"))?.split(":")[2];
  return {
    provider: account.provider,
    profile: { image: "debian-12-x64", size: "s-1vcpu-1gb", location: "nyc3" },
    extras: { create_dns_record: true, dns_domain: DOMAIN },
    secrets: [account.token],
    doubled,
    lag: (ms) => Object.assign(fake.options, { lagMs: ms }),
    hosts: (name) => account.droplets.filter((droplet) => droplet.name === name).flatMap((one) => hostOf(one) ?? []),
    async settle() {
      while (fake.requests.some(({ status }) => status === undefined) || account.isBusy()) await pause(20);
    },
    look: () => [
      ...account.droplets.map((droplet) => {
        const { id, name, status, tags } = droplet;
        const root = hostOf(droplet)?.root;
        return {
          kind: "machine",
          id,
          owner: name,
          marks: [id, tokenOf(droplet)],
          state: [name, status, tags].join(),
          root,
        };
      }),
      ...account.keys.map(({ name, fingerprint }) => ({ kind: "login key", id: name, marks: [fingerprint] })),
      ...account.domains.get(DOMAIN).map(({ id, data }) => {
        const owner = account.droplets.find((droplet) => hostOf(droplet)?.address === data)?.name;
        return { kind: "DNS record", id, owner, marks: [data], state: data };
      }),
    ],
    hide: (id, isOn) => account.unlisted[isOn ? "add" : "delete"](`${id}`),
    copy: (id, name) => account.copyDroplet(id, name),
    rotated: () => account.rotateToken(),
    elsewhere: () => ({ location: "ams3" }),
    stop: () => fake.stop(),
  };
}
