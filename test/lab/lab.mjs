import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { constants } from "node:os";
import { basename } from "node:path";
import { BRIDGE, BRIDGE_ADDRESS, ipv6Of, macOf, PREFIX_LENGTH } from "./network.mjs";
import { canMakeNamespaces, labPath, provide, SALT_FOLDERS } from "./servers.mjs";

// The shell stays as process 1, to reap orphans. When it ends, the kernel kills all that is left.
const INIT = `set -e
ip link set lo up
ip link add ${BRIDGE} address ${macOf(BRIDGE_ADDRESS)} up type bridge
ip address add ${BRIDGE_ADDRESS}/${PREFIX_LENGTH} dev ${BRIDGE}
[ ! -d /proc/sys/net/ipv6 ] || ip address add ${ipv6Of(BRIDGE_ADDRESS)}/64 dev ${BRIDGE} nodad
for folder in ${SALT_FOLDERS}; do [ ! -d $folder ] || mount -t tmpfs lab $folder; done
"$@"
exit`;
const ISOLATE = "setpriv --pdeathsig KILL unshare --net --pid --fork --kill-child --mount-proc".split(" ");
// Hosts that boot systemd make control groups below ours, in one named as the lab's folder, and those outlive processes.
const REMOVE_GROUPS = `groups=$(findmnt -fno TARGET -t cgroup2)$(sed -n 's/^0:://p' /proc/self/cgroup)/$1
for try in 1 2 3 4 5; do [ -d "$groups" ] || exit 0; find "$groups" -depth -type d -delete || sleep 1; done`;
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/**
 * Runs `command` (a list of words) with the servers on PATH and a temp folder of its own, and gives its exit code.
 * As root it runs in new network and PID namespaces: it has no route out, and nothing outlives it.
 * `servers` narrows what is installed first.
 */
export async function inLab(command, { servers, env = {} } = {}) {
  const working = provide(servers);
  const isolated = canMakeNamespaces();
  // Short, because Unix sockets are made under it; open, because some tests run as other users.
  const folder = mkdtempSync("/tmp/lab-");
  chmodSync(folder, 0o1777);
  const [program, ...args] = isolated ? [...ISOLATE, "sh", "-c", INIT, "lab", ...command] : command;
  const lab = { PATH: labPath(), TMPDIR: folder, SALTERN_LAB: isolated ? folder : "", SALTERN_LAB_HAS: working.join() };
  // With no route out, the machine's own authorities are of no use, and reading them doubles each start of Node.
  if (isolated) lab.NODE_EXTRA_CA_CERTS = undefined;
  // A lab inside a lab cannot reach the moto of the outer one.
  if (isolated) lab.SALTERN_LAB_MOTO = undefined;
  const child = spawn(program, args, { stdio: "inherit", env: { ...process.env, ...lab, ...env } });
  const stop = (signal) => child.kill(isolated ? "SIGKILL" : signal);
  for (const signal of SIGNALS) process.on(signal, stop);
  try {
    const [code, signal] = await once(child, "exit");
    return code ?? 128 + constants.signals[signal];
  } finally {
    for (const signal of SIGNALS) process.off(signal, stop);
    if (isolated) spawnSync("sh", ["-c", REMOVE_GROUPS, "lab", basename(folder)]);
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
