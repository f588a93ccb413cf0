// Real libvirtd with its test driver, behind a proxy that adds uploads, resizing, a guest for each domain, and faults.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { succeed } from "../capture.mjs";
import { startHost } from "../host.mjs";
import { isRoot } from "../servers.mjs";
import { answer, CALL, int, onMessages, REPLY, refusal, STREAM, text, texts } from "./wire.mjs";

const NOBODY = 65534;
const POOL = "default-pool";
const urlOf = (socket) => `test+unix:///default?socket=${socket}`;

/** The test driver forgets everything when its last client leaves, so one stays connected. */
async function startDaemon(dir) {
  const socket = join(dir, "libvirt-sock");
  mkdirSync(join(dir, "no-drivers"));
  writeFileSync(join(dir, "conf"), `unix_sock_dir = "${dir}"\nauth_unix_rw = "none"\nunix_sock_rw_perms = "0777"\n`);
  const env = { PATH: process.env.PATH, HOME: dir, XDG_RUNTIME_DIR: dir, LIBVIRT_DRIVER_DIR: join(dir, "no-drivers") };
  // As root it would also use this machine's /run/libvirt.
  const user = isRoot ? { uid: NOBODY, gid: NOBODY } : {};
  const daemon = spawn("libvirtd", ["-f", join(dir, "conf")], { env, stdio: "ignore", ...user });
  await once(daemon, "spawn");
  while (!existsSync(socket)) {
    if (daemon.exitCode !== null) throw new Error(`libvirtd ended with ${daemon.exitCode}.`);
    await pause(10);
  }
  for (;;) {
    const keeper = spawn("virsh", ["-q", "-c", urlOf(socket), "destroy test; undefine test; event --loop --all"]);
    let said = "";
    keeper.stderr.on("data", (chunk) => {
      said += chunk;
    });
    const gone = async () =>
      (await succeed("virsh", ["-q", "-c", urlOf(socket), "list", "--all"]).catch(() => "?")).trim() === "";
    while (keeper.exitCode === null) if (await gone()) return { socket, processes: [keeper, daemon] };
    if (!said.includes("refused")) throw new Error(said);
  }
}

/** See ../README.md for the options and the members. */
export async function startLibvirt({ hosts = false } = {}) {
  const dir = mkdtempSync(join(tmpdir(), "lv-"));
  chmodSync(dir, 0o777);
  const { socket, processes } = await startDaemon(dir);
  const virsh = async (...args) => (await succeed("virsh", ["-q", "-c", urlOf(socket), ...args])).trim();
  const hooks = new Set();
  const guests = new Map();
  const uploads = new Map();
  const sizes = new Map();
  const requests = [];
  const clients = new Set();
  const pending = new Set();
  let lastAddress = 1;

  async function boot(name) {
    const xml = await virsh("dumpxml", "--domain", name);
    const seed = [...uploads].find(([volume]) => volume.endsWith(".iso") && xml.includes(volume))?.[1] ?? "";
    const authorizedKeys = `${seed}`.match(/ssh-\w+ [\w+/=]+/g) ?? [];
    const host = hosts ? await startHost({ authorizedKeys }) : undefined;
    const [, mac] = xml.match(/mac address='(.*?)'/) ?? [];
    guests.set(name, { host, mac, address: host?.address ?? `192.0.2.${++lastAddress}` });
  }

  function addresses(name) {
    const guest = guests.get(name);
    if (!guest?.mac || fake.withoutLeases) return [int(0)];
    return [int(1), text("vnet0"), int(1), text(guest.mac), int(1), int(0), text(guest.address), int(24)];
  }

  async function carryOut(call, forward) {
    const [first, second, , rest] =
      call.name.startsWith("vol-") && /upload|resize|delete/.test(call.name) ? texts(call.payload, 3) : [];
    if (call.name === "domifaddr") return answer(call, addresses(texts(call.payload, 1)[0]));
    if (call.name === "vol-upload") uploads.set(second, Buffer.alloc(0));
    if (call.name === "vol-resize") sizes.set(second, Number(rest.readBigUInt64BE(0)));
    if (first && call.name !== "vol-delete") return answer(call);
    const reply = await forward();
    if (reply.status !== 0) return reply.bytes;
    if (call.name === "vol-delete") uploads.delete(second);
    const [name] = /^(start|undefine)$/.test(call.name) ? texts(call.payload, 1) : [];
    if (call.name === "start" && !guests.has(name)) await boot(name);
    if (call.name === "undefine") {
      await guests.get(name)?.host?.stop();
      guests.delete(name);
    }
    return reply.bytes;
  }

  const proxy = createServer((client) => {
    const server = connect(socket);
    const waiting = new Map();
    let uploading;
    let work = Promise.resolve();
    clients.add(client);
    client.on("error", () => {}).on("close", () => work.then(() => clients.delete(client) && server.destroy()));
    server.on("error", () => client.destroy());
    onMessages(
      server,
      (reply) => (reply.type === REPLY && waiting.get(reply.serial)?.(reply)) || client.write(reply.bytes),
    );

    async function serve(call) {
      const request = { name: call.name, payload: `${call.payload}` };
      requests.push(request);
      let fault;
      for (const hook of hooks) fault ??= await hook(request);
      if (fault === "drop-request") return client.destroy();
      if (fault?.message && !fault.after) return client.write(refusal(call, fault.message));
      if (call.name === "vol-upload") uploading = texts(call.payload, 2)[1];
      const forward = () =>
        new Promise((resolve) => {
          waiting.set(call.serial, (reply) => !resolve(reply));
          server.write(call.bytes);
        });
      const reply = await carryOut(call, forward);
      await fault?.holdReply?.();
      if (fault === "drop-reply") return client.destroy();
      client.write(fault?.message ? refusal(call, fault.message) : reply);
    }

    onMessages(client, (message) => {
      if (message.type === STREAM) {
        uploads.set(uploading, Buffer.concat([uploads.get(uploading) ?? Buffer.alloc(0), message.payload]));
        if (message.status === 0) client.write(answer(message, [], { type: STREAM }));
      } else if (message.type === CALL && message.name) {
        const serving = serve(message).finally(() => pending.delete(serving));
        pending.add(serving);
        work = serving;
      } else server.write(message.bytes);
    });
  });
  await once(proxy.listen(join(dir, "proxy")), "listening");

  async function withFile(xml, ...command) {
    writeFileSync(join(dir, "given.xml"), xml);
    return virsh(...command, join(dir, "given.xml"));
  }

  const fake = {
    provider: { driver: "libvirt", url: urlOf(join(dir, "proxy")) },
    profile: { image: "debian.qcow2", pool: POOL },
    virsh,
    /** The daemon itself, with no faults. */
    directUrl: urlOf(socket),
    guests,
    uploads,
    sizes,
    requests,
    withoutLeases: false,
    define: (xml) => withFile(xml, "define"),
    addVolume: (name, format = "qcow2") => virsh("vol-create-as", POOL, name, "2G", "--format", format),
    domains: async () => (await virsh("list", "--all", "--name")).split("\n").filter(Boolean).sort(),
    volumes: async () => (await virsh("vol-list", POOL)).match(/(?<=\/default-pool\/)\S+/g)?.sort() ?? [],
    onRequest(hook) {
      hooks.add(hook);
      return () => hooks.delete(hook);
    },
    fail(name, fault, times = 1) {
      let left = times;
      return fake.onRequest((request) => (request.name === name && left-- > 0 ? fault : undefined));
    },
    async settle() {
      while (pending.size > 0) await Promise.allSettled(pending);
    },
    async stop() {
      await fake.settle();
      proxy.close();
      for (const client of clients) client.destroy();
      for (const child of processes) child.kill("SIGKILL");
      await Promise.all([...guests.values()].map(({ host }) => host?.stop()));
      rmSync(dir, { recursive: true, force: true });
    },
  };
  await fake.addVolume(fake.profile.image);
  return fake;
}
