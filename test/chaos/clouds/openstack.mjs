// The fake OpenStack, with a stranger's things in it. See ../world.mjs for what a cloud offers.
import { randomUUID } from "node:crypto";
import { setTimeout as pause } from "node:timers/promises";
import { startOpenStack } from "../../lab/openstack/server.mjs";

function classesOf({ operation = "" }) {
  const [method] = operation.split(" ");
  const change = method !== "GET" && operation !== "POST /auth/tokens";
  return { any: true, change, launch: operation === "POST /servers", removal: method === "DELETE" };
}

async function inflict({ kind, after, status, ms }) {
  if (kind === "cloud-lost") return after ? "drop-reply" : "drop-request";
  if (kind === "cloud-throttled") return { status: 429 };
  if (kind === "cloud-failed") return { status, after: after && status === 500 };
  return after ? { holdReply: () => pause(ms) } : pause(Math.min(ms, 500));
}

export default async function openstack({ publicKey }, namesakes, judge) {
  const fake = await startOpenStack({ hosts: true });
  const { project, member } = fake;
  const add = (fields) =>
    project.servers.push({ status: "ACTIVE", metadata: {}, tags: [], ...fields, id: randomUUID() });
  for (const name of ["bystander", ...namesakes]) add({ name });
  await member("compute", "POST", "/os-keypairs", { keypair: { name: "bystander", public_key: publicKey } });
  await member("network", "POST", "/v2.0/floatingips", { floatingip: { floating_network_id: project.networks[0].id } });
  const { application_credential: credential } = await member(
    "identity",
    "POST",
    "/users/demo/application_credentials",
    {},
  );
  const tokenOf = ({ metadata }) => metadata["saltern:token"];
  const doubled = new Set();
  fake.onRequest((request) => {
    for (const one of project.servers) {
      if (project.servers.some((other) => other.name === one.name && tokenOf(other) !== tokenOf(one)))
        doubled.add(one.name);
    }
    const { fault, beforeReply } = judge(classesOf(request));
    return fault ? inflict(fault) : beforeReply && { holdReply: beforeReply };
  });
  const serverOf = (id) => project.servers.find((server) => server.id === id);
  const hostOf = ({ id }) => project.insides.get(id)?.host;
  const { auth_url, password } = fake.provider.auth;

  return {
    provider: fake.provider,
    profile: { ...fake.profile, auto_ip: false },
    extras: { auto_ip: true, boot_from_volume: true, terminate_volume: true },
    secrets: [password, credential.secret],
    doubled,
    lag: (ms) => Object.assign(project, { buildMs: ms }),
    hosts: (name) => project.servers.filter((server) => server.name === name).flatMap((server) => hostOf(server) ?? []),
    settle: () => fake.settle(),
    hide: (id, hidden) => Object.assign(serverOf(id) ?? {}, { hidden }),
    copy: (id, name = "copy") => add({ ...structuredClone(serverOf(id)), name }),
    rotated: () => ({
      ...fake.provider,
      auth: { auth_url, application_credential_id: credential.id, application_credential_secret: credential.secret },
    }),
    look: () => [
      ...project.servers.map((server) => {
        const { id, name, status, metadata } = server;
        const state = [name, status, JSON.stringify(metadata)].join();
        return { kind: "machine", id, owner: name, marks: [id, tokenOf(server)], state, root: hostOf(server)?.root };
      }),
      ...project.keypairs.map(({ name }) => ({ kind: "login key", id: name, marks: [name] })),
      ...project.floatingips.map(({ floating_ip_address: id, port_id, description }) => {
        const server = serverOf(project.ports.find((port) => port.id === port_id)?.device_id);
        const marks = [id, description.split(":")[1], server?.id].filter(Boolean);
        return { kind: "address", id, owner: server?.name, marks, state: `${port_id}` };
      }),
      ...project.volumes.map(({ id, status, attachments }) => {
        const server = serverOf(attachments[0]?.server_id);
        return { kind: "volume", id, owner: server?.name, marks: [id, server?.id].filter(Boolean), state: status };
      }),
    ],
    stop: () => fake.stop(),
  };
}
