// The programs that tests need: how to tell that each works, and where to get it.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";

export const CHECKOUT = resolve(import.meta.dirname, "../..");
/** Where this machine's own Salt would keep its files. Neither the tests nor their hosts see what is there. */
export const SALT_FOLDERS = "/etc/salt /var/log/salt /var/cache/salt /run/salt /srv/salt /srv/pillar";
const TOOLS = join(CHECKOUT, ".tools");
export const ANSIBLE = join(TOOLS, "ansible", "bin", "ansible");
export const OPENSSH_10 = join(TOOLS, "openssh10", "bin", "sshd");

/** Each probe is run rather than looked for: a name on PATH may be a version manager's dead shim. */
const SERVERS = {
  sshd: {
    probe: "command -v sshd && ssh -V && sudo -V && ip -V && ps -V",
    debian: ["openssh-server", "openssh-client", "sudo", "iproute2", "procps"],
  },
  systemd: {
    // The second line is what salt-bootstrap and Salt's packages ask apt for: the lab's repository has only Salt.
    probe: `test -x /lib/systemd/systemd && dbus-daemon --version && gpg-agent --version && openssl version && curl -V &&
      dpkg -s systemd-sysv apt-transport-https ca-certificates dctrl-tools gnupg2 pciutils python3-yaml wget`,
    debian: [
      ...["systemd", "systemd-sysv", "dbus", "openssl", "curl"],
      ...["apt-transport-https", "ca-certificates", "dctrl-tools", "gnupg2", "pciutils", "python3-yaml", "wget"],
    ],
  },
  // It stays off PATH, where it would stand in for Debian's.
  openssh10: { probe: `${JSON.stringify(OPENSSH_10)} -V`, condaOnly: "openssh=10" },
  ansible: { probe: `test -x ${JSON.stringify(ANSIBLE)}`, condaOnly: "ansible-core" },
  tcsh: { probe: "tcsh --version", debian: ["tcsh"] },
  fish: { probe: "fish --version", debian: ["fish"] },
  busybox: { probe: "busybox true", debian: ["busybox"] },
  docker: { probe: "dockerd --version && docker --version", debian: ["docker.io"] },
  etcd: {
    probe: "etcd --version && etcdctl --help",
    debian: ["etcd-server", "etcd-client"],
    conda: ["etcd", "etcdctl"],
  },
  libvirt: { probe: "libvirtd --version && virsh --version", debian: ["libvirt-daemon", "libvirt-clients"] },
  mmdebstrap: { probe: "mmdebstrap --version", debian: ["mmdebstrap"], large: true },
  moto: { probe: "moto_server --help", conda: ["moto_server"] },
  ruff: { probe: "ruff --version", conda: ["ruff"] },
  mypy: { probe: "mypy --version", conda: ["mypy"] },
  python: { probe: "python3 -c 'import runpy'", debian: ["python3"] },
  actionlint: { probe: "actionlint --version", conda: ["actionlint"] },
  script: { probe: "script --version", debian: ["bsdutils"] },
  vcsim: {
    probe: "go version && test -d /usr/share/gocode/src/github.com/vmware/govmomi/simulator",
    debian: ["golang-go", "golang-github-vmware-govmomi-dev"],
    large: true,
  },
  salt: { probe: "command -v salt-master && command -v salt-minion" },
};

/** Those that only `npm run test:real` installs. */
export const LARGE = Object.keys(SERVERS).filter((name) => SERVERS[name].large);

export const isRoot = process.getuid?.() === 0;

/** PATH with the installed tools first, and with the folders where Debian keeps its servers. */
export function labPath() {
  const folders = [join(TOOLS, "bin"), ...(process.env.PATH ?? "").split(delimiter), "/usr/sbin", "/sbin"];
  return [...new Set(folders)].join(delimiter);
}

function succeeds(command, args, stdio = "ignore") {
  const env = { ...process.env, PATH: labPath(), DEBIAN_FRONTEND: "noninteractive" };
  return spawnSync(command, args, { env, stdio }).status === 0;
}

export function works(name) {
  const server = SERVERS[name];
  if (!server) throw new Error(`The lab knows no "${name}". It knows ${Object.keys(SERVERS).join(", ")}.`);
  const installedHere = server.conda?.every((program) => existsSync(join(TOOLS, "bin", program)));
  return installedHere || succeeds("sh", ["-c", server.probe]);
}

/** An installer's output goes to stderr. Where there is `flock`, runs that start together take turns. */
function install(...command) {
  mkdirSync(join(TOOLS, "bin"), { recursive: true });
  const [program, ...args] = succeeds("flock", ["-V"])
    ? ["flock", join(TOOLS, `${command[0]}.lock`), ...command]
    : command;
  return succeeds(program, args, ["ignore", 2, 2]);
}

function fromCondaForge(name) {
  const programs = SERVERS[name].conda.map((program) => [program, join(TOOLS, name, "bin", program)]);
  const present = () => programs.every(([, path]) => existsSync(path));
  if (!present()) install("micromamba", "create", "-q", "-y", "-p", join(TOOLS, name), "-c", "conda-forge", name);
  if (!present()) return;
  // Only the programs themselves go on PATH: the folder also holds a Python and an OpenSSL.
  mkdirSync(join(TOOLS, "bin"), { recursive: true });
  for (const [program, path] of programs) {
    rmSync(join(TOOLS, "bin", program), { force: true });
    symlinkSync(path, join(TOOLS, "bin", program));
  }
}

function fromDebian(names) {
  const packages = names.flatMap((name) => SERVERS[name].debian ?? []);
  if (packages.length === 0 || !isRoot || !succeeds("apt-get", ["--version"])) return;
  install("apt-get", "update", "-qq");
  install("apt-get", "install", "-qq", "-y", "--no-install-recommends", ...packages);
}

/** Installs what it can of `names`, and gives those that then work. */
export function provide(names = Object.keys(SERVERS).filter((name) => !LARGE.includes(name))) {
  const absent = names.filter((name) => !works(name));
  if (succeeds("micromamba", ["--version"])) absent.filter((name) => SERVERS[name].conda).forEach(fromCondaForge);
  for (const name of absent.filter((each) => SERVERS[each].condaOnly)) {
    install("micromamba", "create", "-q", "-y", "-p", join(TOOLS, name), "-c", "conda-forge", SERVERS[name].condaOnly);
  }
  fromDebian(absent.filter((name) => !works(name)));
  return names.filter((name) => !absent.includes(name) || works(name));
}

export function canMakeNamespaces() {
  return (
    isRoot && succeeds("unshare", ["--net", "--pid", "--fork", "--mount-proc", "ip", "link", "add", "type", "bridge"])
  );
}
