// A stateful fake of a Proxmox VE cluster's API, with the nodes pve1 and pve2. See ../README.md.
import { createHash, randomBytes, randomUUID } from "node:crypto";
import { Refusal, routeIn, startFakeApi } from "../fake-api.mjs";

const NODES = ["pve1", "pve2"];
const STORAGES = [
  { storage: "local", type: "dir", content: "iso,vztmpl,snippets", shared: 0 },
  { storage: "local-lvm", type: "lvmthin", content: "images,rootdir", shared: 0 },
  { storage: "ceph", type: "rbd", content: "images,rootdir", shared: 1 },
];
const FILES = ["local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst", "local:iso/debian-12.iso"];
const NUMBERS = /^(cores|sockets|swap|onboot|protection|template|unprivileged|cpuunits)$/;
const DISK = /^((scsi|virtio|sata|ide|mp)\d+|rootfs)$/;

/** Proxmox gives status 500 for most of what it refuses, with the reason in the status line. */
const refusal = (message) => new Refusal(500, undefined, message);
const badParameter = (errors) => new Refusal(400, undefined, "Parameter verification failed.", errors);
const digestOf = (config) => createHash("sha1").update(JSON.stringify(config)).digest("hex");
const nameOf = ({ config }) => config.name ?? config.hostname;

export async function startProxmox({ hosts, tls, ...given } = {}) {
  const options = { taskMs: 5, failTasks: {}, offline: [], agent: true, ...given };
  const [user, password, secret, authority] = ["saltern@pve", `pw-${randomUUID()}`, randomUUID(), randomUUID()];
  /** By VMID: `{vmid, type, node, config, status, pool, hidden, host, publicKeys, password}`. */
  const guests = new Map();
  const [tasks, tickets] = [[], new Map()];
  let disks = 0;

  function addGuest(vmid, config, fields = {}) {
    guests.set(vmid, { vmid, type: "qemu", node: "pve1", status: "stopped", config, ...fields });
    return guests.get(vmid);
  }

  function online(node) {
    if (!NODES.includes(node)) throw refusal(`hostname lookup '${node}' failed`);
    if (options.offline.includes(node)) throw new Refusal(595, undefined, "No route to host");
  }

  function guestAt(node, type, vmid) {
    online(node);
    const guest = guests.get(Number(vmid));
    if (guest?.hidden) throw new Refusal(403, undefined, `Permission check failed (/vms/${vmid}, VM.Audit)`);
    if (guest?.node === node && guest.type === type) return guest;
    const folder = type === "qemu" ? "qemu-server" : "lxc";
    throw refusal(`Configuration file 'nodes/${node}/${folder}/${vmid}.conf' does not exist`);
  }

  function unlocked(guest) {
    if (guest.config.lock) throw refusal(`VM is locked (${guest.config.lock})`);
    return guest;
  }

  /** `options.failTasks[type]` lists the exit statuses of the next tasks of that type. */
  function task(node, type, id, effect, undo) {
    const [pid, starttime] = [tasks.length + 1, Math.floor(Date.now() / 1000)];
    const upid = `UPID:${node}:${pid.toString(16).padStart(8, "0")}:00000001:${starttime.toString(16)}:${type}:${id}:${user}:`;
    const record = { upid, node, type, id: `${id}`, user, pid, pstart: 1, starttime, status: "running" };
    tasks.push(record);
    fake.later(options.taskMs, async () => {
      try {
        const failure = options.failTasks[type]?.shift();
        if (failure) throw refusal(failure);
        await effect();
        Object.assign(record, { status: "stopped", exitstatus: options.warnings ? "WARNINGS: 1" : "OK" });
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        undo?.();
        Object.assign(record, { status: "stopped", exitstatus: error.message });
      }
    });
    return upid;
  }

  function configure(guest, values) {
    for (const [key, value] of Object.entries(values)) {
      const [, storage, size, rest] = (DISK.test(key) && /^([\w-]+):([\d.]+|cloudinit)(,.*|)$/.exec(value)) || [];
      if (key === "sshkeys" && /[^\w%.!~*'()-]/.test(value))
        throw badParameter({ sshkeys: "invalid urlencoded string" });
      if (size === "cloudinit") guest.config[key] = `${storage}:vm-${guest.vmid}-cloudinit,media=cdrom`;
      else if (size) guest.config[key] = `${storage}:vm-${guest.vmid}-disk-${disks++}${rest},size=${size}G`;
      else if (/^net\d+$/.test(key) && !/(\w\w:){5}/.test(value))
        guest.config[key] = `${value},${guest.type === "lxc" ? "hwaddr" : "macaddr"}=BC:24:11:BB:00:01`;
      else if (key === "delete") for (const name of value.split(",")) delete guest.config[name];
      else if (key === "tags")
        guest.config.tags = value
          .split(/[;, ]+/)
          .sort()
          .join(";");
      else if (key === "description") guest.config.description = `${value.trimEnd()}\n`;
      else guest.config[key] = NUMBERS.test(key) || (key === "memory" && guest.type === "lxc") ? Number(value) : value;
    }
  }

  function create({ body }, node, type) {
    const { vmid, pool, start, storage, ostemplate, password, "ssh-public-keys": keys, ...config } = body;
    online(node);
    if (guests.has(Number(vmid)))
      throw refusal(`unable to create VM ${vmid} - VM ${vmid} already exists on node 'pve1'`);
    const guest = addGuest(Number(vmid), { lock: "create" }, { node, type, pool, password });
    guest.publicKeys = keys?.split("\n");
    const finish = () => {
      guest.config = {};
      configure(guest, { ...(type === "lxc" && { rootfs: `${storage ?? "local"}:4` }), ...config });
    };
    return task(node, type === "qemu" ? "qmcreate" : "vzcreate", vmid, finish, () => guests.delete(guest.vmid));
  }

  /** As in Proxmox, the new VMID is taken only once the task runs, and the task carries the source's. */
  function clone({ body }, node, type, vmid) {
    const source = unlocked(guestAt(node, type, vmid));
    const { newid, target = node, pool, name, hostname, description, storage } = body;
    const taken = () => refusal(`unable to create VM ${newid}: config file already exists`);
    const full = body.full === undefined ? !source.config.template : body.full === "1";
    if (storage && !full) throw refusal("parameter 'storage' not allowed for linked clones");
    if (guests.has(Number(newid))) throw taken();
    let guest;
    let begun = false;
    const begin = () => {
      const config = { lock: "clone", description: " qmclone temporary file\n" };
      if (!begun && !guests.has(Number(newid))) guest = addGuest(Number(newid), config, { node, type });
      begun = true;
    };
    fake.later(options.taskMs / 2, begin);
    const finish = () => {
      // Under load, timers of different lengths may fire out of order.
      begin();
      if (!guest) throw taken();
      const { template, ...config } = source.config;
      Object.assign(guest, { config, node: target, pool, full });
      configure(guest, { ...(type === "qemu" ? { name } : { hostname }), ...(description && { description }) });
    };
    const undo = () => {
      begun = true;
      if (guest) guests.delete(guest.vmid);
    };
    return task(node, type === "qemu" ? "qmclone" : "vzclone", vmid, finish, undo);
  }

  function reconfigure({ body: { digest, ...values } }, node, type, vmid) {
    const guest = unlocked(guestAt(node, type, vmid));
    if (digest && digest !== digestOf(guest.config)) throw refusal("checksum mismatch (file change by other user?)");
    configure(guest, values);
    return null;
  }

  function power(_request, node, type, vmid, verb) {
    const guest = unlocked(guestAt(node, type, vmid));
    if (type === "lxc" && (verb === "start") === (guest.status === "running")) {
      throw refusal(`CT ${vmid} ${verb === "start" ? "already" : "not"} running`);
    }
    return task(node, `${type === "qemu" ? "qm" : "vz"}${verb}`, vmid, async () => {
      const { config } = guest;
      if (verb === "start" && guest.status === "running") throw refusal(`VM ${vmid} already running`);
      const cloudInit = Object.values(config).some((value) => /cloudinit/.test(value));
      const keys = cloudInit ? decodeURIComponent(config.sshkeys ?? "").split("\n") : guest.publicKeys;
      if (verb === "start") guest.host ??= await fake.boot(nameOf(guest), config.ciuser ?? "root", keys ?? []);
      guest.status = ["start", "reboot"].includes(verb) ? "running" : "stopped";
    });
  }

  function destroy(_request, node, type, vmid) {
    const guest = unlocked(guestAt(node, type, vmid));
    if (guest.config.protection) throw refusal(`can't remove VM ${vmid} - protection mode enabled`);
    if (guest.status === "running") throw refusal(`VM ${vmid} is running - destroy failed`);
    return task(node, type === "qemu" ? "qmdestroy" : "vzdestroy", vmid, async () => {
      if (guests.get(guest.vmid) !== guest) throw refusal(`Configuration file '${vmid}.conf' does not exist`);
      await guest.host?.stop();
      guests.delete(guest.vmid);
    });
  }

  /** A guest with Docker shows that bridge before its own adapter. */
  function interfaces({ host, config }) {
    const mac = /([\da-f]{2}:){5}[\da-f]{2}/i.exec(config.net0 ?? "")?.[0].toLowerCase() ?? "bc:24:11:00:00:01";
    const all = [
      ["lo", "00:00:00:00:00:00", "127.0.0.1"],
      ["docker0", "02:42:00:00:00:01", "172.17.0.1"],
      ["eth0", mac, host?.address ?? "10.9.9.9"],
    ];
    return all.map(([name, hwaddr, ip]) => ({
      ...{ name, hwaddr, "hardware-address": hwaddr, inet: `${ip}/24` },
      "ip-addresses": [{ "ip-address": ip, prefix: 24 }],
    }));
  }

  /** Its names and states are those of the last round of statistics, so a new guest has none. */
  function resources({ query }) {
    const nodes = NODES.map((node) => ({ id: `node/${node}`, type: "node", ...nodeState(node) }));
    const shown = [...guests.values()]
      .filter(({ hidden }) => !hidden)
      .map((guest) => {
        const { vmid, type, node, pool, config, seeded } = guest;
        const known = seeded ? { name: nameOf(guest), status: guest.status, template: config.template ?? 0 } : {};
        return { id: `${type}/${vmid}`, vmid, type, node, pool, status: "unknown", disk: 0, ...known };
      });
    return query.type === "vm" ? shown : [...nodes, ...shown];
  }

  function nextId({ query }) {
    if (guests.has(Number(query.vmid))) throw badParameter({ vmid: `VM ${query.vmid} already exists` });
    let vmid = Number(query.vmid ?? 100);
    while (guests.has(vmid)) vmid++;
    return `${vmid}`;
  }

  function logIn({ body }) {
    if (body.username !== user || body.password !== password)
      throw new Refusal(401, undefined, "authentication failure");
    const [ticket, CSRFPreventionToken] = [`PVE:${user}:${randomBytes(12).toString("base64")}`, randomUUID()];
    tickets.set(ticket, CSRFPreventionToken);
    return { username: user, ticket, CSRFPreventionToken };
  }

  function authorize({ method, headers }) {
    if (headers.authorization === `PVEAPIToken=${user}!ci=${secret}`) return;
    const csrf = tickets.get(decodeURIComponent(headers.cookie?.replace("PVEAuthCookie=", "") ?? ""));
    if (!csrf || (method !== "GET" && headers.csrfpreventiontoken !== csrf))
      throw new Refusal(401, undefined, "No ticket");
  }

  const nodeState = (node) => ({ node, status: options.offline.includes(node) ? "offline" : "online" });
  const onNode =
    (read) =>
    (request, node, ...rest) =>
      online(node) ?? read(request, node, ...rest);
  const routes = {
    "POST /access/ticket": logIn,
    "GET /cluster/resources": resources,
    "GET /cluster/nextid": nextId,
    "GET /pools": () => [{ poolid: "salt" }],
    "GET /nodes": () => NODES.map(nodeState),
    "GET /nodes/*/certificates/info": onNode((_request, node) => [
      { filename: "pve-root-ca.pem", fingerprint: digestOf(authority).toUpperCase().match(/../g).join(":") },
      { filename: "pve-ssl.pem", fingerprint: digestOf(node) },
    ]),
    "GET /nodes/*/network": onNode(() => ["vmbr0", "vmbr1"].map((iface) => ({ iface, type: "bridge" }))),
    "GET /nodes/*/storage": onNode(() => STORAGES),
    "GET /nodes/*/storage/*/content": onNode((_request, _node, storage) => {
      if (!STORAGES.some((one) => one.storage === storage)) throw refusal(`storage '${storage}' does not exist`);
      return [...FILES, ...(options.snippets ?? [])]
        .filter((volid) => volid.startsWith(`${storage}:`))
        .map((volid) => ({
          volid,
          format: "raw",
          size: 1,
        }));
    }),
    "GET /nodes/*/tasks": onNode((_request, node) =>
      tasks.filter((one) => one.node === node && one.status === "running"),
    ),
    "GET /nodes/*/tasks/*/status": onNode((_request, _node, upid) => tasks.find((one) => one.upid === upid)),
    "POST /nodes/*/*": create,
    "POST /nodes/*/*/*/clone": clone,
    "DELETE /nodes/*/*/*": destroy,
    "PUT /nodes/*/*/*/config": reconfigure,
    "POST /nodes/*/qemu/*/config": (request, node, vmid) =>
      reconfigure(request, node, "qemu", vmid) ?? task(node, "qmconfig", vmid, () => {}),
    "POST /nodes/*/*/*/status/*": power,
    "GET /nodes/*/*/*/config": (_request, ...at) => ({
      ...guestAt(...at).config,
      digest: digestOf(guestAt(...at).config),
    }),
    "GET /nodes/*/*/*/status/current": (_request, ...at) => {
      const { vmid, status } = guestAt(...at);
      return { vmid, status, ha: { managed: 0 } };
    },
    "GET /nodes/*/lxc/*/interfaces": (_request, node, vmid) => interfaces(guestAt(node, "lxc", vmid)),
    "GET /nodes/*/qemu/*/agent/network-get-interfaces": (_request, node, vmid) => {
      const guest = guestAt(node, "qemu", vmid);
      if (!guest.config.agent) throw refusal("No QEMU guest agent configured");
      if (!options.agent || guest.status !== "running") throw refusal("QEMU guest agent is not running");
      return { result: interfaces(guest) };
    },
  };

  const headers = { "content-type": "application/json" };
  const fake = await startFakeApi({
    ...{ tls, hosts },
    read({ method, path, text }) {
      const { operation, run } = routeIn(routes, method, path.replace(/^\/api2\/json/, ""));
      return {
        operation,
        body: Object.fromEntries(new URLSearchParams(text)),
        run(request) {
          if (operation !== "POST /access/ticket") authorize(request);
          if (method === "DELETE" && text) throw new Refusal(501, undefined, "Unexpected content for method 'DELETE'");
          return { status: 200, headers, text: JSON.stringify({ data: run(request) }) };
        },
      };
    },
    refuse: ({ status, message, details }) => {
      return { status, message, headers, text: JSON.stringify({ data: null, errors: details }) };
    },
  });

  const seed = (vmid, config, fields) => addGuest(vmid, config, { seeded: true, ...fields });
  const [net0, scsi0] = ["virtio=BC:24:11:AA:00:01,bridge=vmbr0,firewall=1", "ceph:base-9000-disk-0,size=8G"];
  const template = { template: 1, agent: "1", cores: 1, memory: "1024", net0, scsi0, boot: "order=scsi0" };
  seed(9000, { ...template, name: "debian-cloud", ide2: "ceph:vm-9000-cloudinit,media=cdrom" });
  seed(9001, { ...template, name: "plain" });
  const container = {
    net0: "name=eth0,bridge=vmbr0,hwaddr=BC:24:11:AA:00:02,ip=dhcp",
    rootfs: "ceph:base-9002-disk-0",
  };
  seed(9002, { template: 1, hostname: "box", ...container }, { type: "lxc" });

  return Object.assign(fake, {
    ...{ options, guests, tasks, tickets, password, secret, addGuest: seed },
    /** The guests that are not templates. */
    machines: () => [...guests.values()].filter(({ config }) => !config.template),
    named: (name) => fake.machines().find((guest) => nameOf(guest) === name),
    provider: { driver: "proxmox", url: fake.origin, user, token: `ci=${secret}` },
    passwordProvider: { driver: "proxmox", url: fake.origin, user, password },
    profile: { technology: "qemu", host: "pve1", clone: true, clone_from: "9000" },
    containerProfile: { technology: "lxc", host: "pve1", image: FILES[0], storage: "local-lvm", net0: container.net0 },
  });
}
