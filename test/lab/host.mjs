// Throw-away hosts that run OpenSSH. Nothing here depends on the test runner.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { capture, succeed } from "./capture.mjs";
import { BRIDGE, ipv6Of, labFolder, macOf, PREFIX_LENGTH, reserveAddress } from "./network.mjs";
import { CHECKOUT, SALT_FOLDERS } from "./servers.mjs";
import { bootSystemd, ENTER_SYSTEMD, PREPARE_FOR_SYSTEMD } from "./systemd/machine.mjs";

const HOST_ENV = { PATH: "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", HOME: "/root" };
const SUDO_RULES = { true: "NOPASSWD: ALL", password: "ALL" };
const START_SSHD = `/usr/sbin/sshd -E /var/log/sshd.log
tries=0
until [ -s /run/sshd.pid ]; do [ $((tries += 1)) -lt 3000 ] || { cat /var/log/sshd.log; exit 1; }; sleep 0.01; done`;
const STOP_SSHD = `[ -s /run/sshd.pid ] || exit 0
pid=$(cat /run/sshd.pid); kill -KILL "$pid"; rm /run/sshd.pid
while [ -e "/proc/$pid" ]; do sleep 0.01; done`;

const word = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const write = (path, text) => `printf '%s\\n' ${word(text)} >${path}`;

let sharedKey;

/** The key that logs in to every host that this process starts. */
export function loginKey() {
  sharedKey ??= (async () => {
    const keyFile = join(mkdtempSync(join(labFolder(), "key-")), "id_ed25519");
    await succeed("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", keyFile]);
    return { keyFile, publicKey: readFileSync(`${keyFile}.pub`, "utf8").trim() };
  })();
  return sharedKey;
}

function userSetup([name, { password, sudo, shell = "sh", authorizedKeys }], defaultKeys) {
  const home = name === "root" ? "/root" : `/home/${name}`;
  return [
    name === "root" ? "" : `useradd -d ${home} -p '*' -s "$(command -v ${shell})" ${name}`,
    `mkdir -p ${home}/.ssh`,
    write(`${home}/.ssh/authorized_keys`, (authorizedKeys ?? defaultKeys).join("\n")),
    name === "root" ? "" : `chown -R ${name}: ${home}`,
    password === undefined ? "" : `printf '%s\\n' ${word(`${name}:${password}`)} | chpasswd -c SHA512`,
    sudo ? `echo '${name} ALL=(ALL:ALL) ${SUDO_RULES[sudo]}' >>/etc/sudoers` : "",
  ].join("\n");
}

function systemSetup({ address, hostname, port, users, authorizedKeys, sshdConfig = "", sudoers = "", sftp = true }) {
  const defaults = [
    "Include /etc/ssh/lab.conf",
    `Port ${port}`,
    "HostKey /etc/ssh/ssh_host_ed25519_key",
    "PermitRootLogin yes",
    "KbdInteractiveAuthentication no",
    "MaxStartups 200",
    sftp ? "Subsystem sftp internal-sftp" : "",
  ];
  return `ip link set lo up
ip address add ${address}/${PREFIX_LENGTH} dev eth0
ip link set eth0 up
[ ! -d /proc/sys/net/ipv6 ] || ip address add ${ipv6Of(address)}/64 dev eth0 nodad
echo ${word(hostname)} >/proc/sys/kernel/hostname
rm -rf ${SALT_FOLDERS} /etc/ssh/ssh_host_* /etc/hosts /etc/resolv.conf /root/.ssh /root/.bashrc /root/.profile /root/.bash_profile
${write("/etc/hosts", `127.0.0.1 localhost ${hostname}\n::1 localhost`)}
: >/etc/resolv.conf
sed -i 's/^root:[^:]*/root:*/' /etc/shadow
${write("/etc/sudoers", `Defaults env_reset, secure_path="${HOST_ENV.PATH}"\n${sudoers}\nroot ALL=(ALL:ALL) ALL`)}
${Object.entries({ root: {}, ...users })
  .map((user) => userSetup(user, authorizedKeys))
  .join("\n")}
${write("/etc/ssh/lab.conf", sshdConfig)}
${write("/etc/ssh/sshd_config", defaults.join("\n"))}
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key
cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub`;
}

async function boot(cgroup) {
  const scratch = join(labFolder(), "empty");
  mkdirSync(scratch, { recursive: true });
  const namespaces = ["--net", "--mount", "--pid", "--uts", "--ipc", "--cgroup", "--fork", "--kill-child"];
  const script = [
    join(import.meta.dirname, "host-init.sh"),
    scratch,
    CHECKOUT,
    process.execPath,
    cgroup ? "cgroup" : "",
  ];
  const init = spawn("unshare", [...namespaces, "sh", ...script], {
    env: HOST_ENV,
    stdio: ["pipe", "pipe", "inherit"],
  });
  const ended = once(init, "exit");
  const booted = await Promise.race([once(init.stdout, "data").then(() => true), ended.then(() => false)]);
  if (!booted) throw new Error("A throw-away host did not start; the reason is on stderr.");
  return { init, ended };
}

/** See README.md for the options and for what a host offers. */
export async function startHost(options = {}) {
  const { address = reserveAddress(), port = 22, hostname = `host-${address.replaceAll(".", "-")}` } = options;
  const key = await loginKey();
  const { init, ended } = await boot(options.cgroup || options.systemd);
  const link = `veth${init.pid}`;
  const enter = ["-t", `${init.pid}`, "-m", "-n", "-u", "-i", "-C", `--pid=/proc/${init.pid}/ns/pid_for_children`];
  const shell = (prefix) => ({
    exec: (script, input) => capture("nsenter", [...prefix, "sh", "-c", script], { env: HOST_ENV, input }),
    must: (script, input) => succeed("nsenter", [...prefix, "sh", "-ec", script], { env: HOST_ENV, input }),
  });
  const outer = shell(enter);
  const { exec, must } = options.systemd ? shell([...enter, ...ENTER_SYSTEMD]) : outer;
  let stopped;
  const host = {
    ...key,
    address,
    address6: ipv6Of(address),
    port,
    hostname,
    root: `/proc/${init.pid}/root`,
    exec,
    must,
    read: (path) => must(`cat ${word(path)}`),
    write: (path, content, mode = 0o644) =>
      must(`f=${word(path)}; mkdir -p "$(dirname "$f")"; cat >"$f"; chmod ${mode.toString(8)} "$f"`, content),
    exists: async (path) => (await must(`[ ! -e ${word(path)} ] || echo yes`)) !== "",
    startSshd: () => must(START_SSHD),
    stopSshd: () => must(STOP_SSHD),
    restartSshd: () => must(`(${STOP_SSHD})\n${START_SSHD}`),
    dropConnections: () =>
      must("ps -eo pid=,args= | awk '$2 ~ /^sshd/ && !/listener/ {print $1}' | xargs -r kill -KILL"),
    stop() {
      init.stdin.destroy();
      // Left to the kernel, the link could hold the address a while longer.
      stopped ??= ended.then(() => capture("ip", ["link", "delete", link]));
      return stopped;
    },
  };
  try {
    const peer = ["peer", "name", "eth0", "address", macOf(address), "netns", `${init.pid}`];
    await succeed("ip", ["link", "add", link, "master", BRIDGE, "up", "type", "veth", ...peer]);
    const authorizedKeys = [key.publicKey, ...(options.authorizedKeys ?? [])];
    host.hostKey = (await outer.must(systemSetup({ ...options, address, hostname, port, authorizedKeys }))).trim();
    if (options.systemd) await outer.must(PREPARE_FOR_SYSTEMD);
    if (options.repository) await outer.must(options.repository.hostSetup);
    if (options.setup) await outer.must(options.setup);
    if (options.systemd) Object.assign(host, await bootSystemd(outer, host));
    else if (options.sshd !== false) await host.startSshd();
    return host;
  } catch (error) {
    await host.stop();
    throw error;
  }
}
