// The host apart from Salt: its boots and its network.
import { sh } from "../../../ssh/quote.js";
import type { Address, HostAccess } from "../platform.js";
import { mustRun, run } from "./shell.js";

/** The start time of the first process also tells a container's boots apart. Without /proc, `sysctl` is asked. */
export const BOOT_ID = `cat /proc/sys/kernel/random/boot_id 2>/dev/null && cut -d' ' -f22 /proc/1/stat || sysctl -n kern.boottime`;

export function bootId(access: HostAccess): Promise<string> {
  return mustRun(access, "asking when it booted", BOOT_ID);
}

export async function power(access: HostAccess, command: "reboot" | "poweroff"): Promise<void> {
  const script = sh`command -v ${command} >/dev/null || { echo "There is no" ${command} "command." >&2; exit 1; }
nohup sh -c 'sleep 1; exec "$0"' ${command} >/dev/null 2>&1 &`;
  await mustRun(access, `the ${command}`, script);
}

const CONNECTED = "connected";
const CONNECT = `import socket, sys
for host, port in zip(sys.argv[1::2], sys.argv[2::2]):
    try:
        socket.create_connection((host, int(port)), 3).close()
        print("${CONNECTED}")
    except Exception as error:
        print(getattr(error, "strerror", None) or error)`;

/** A host that runs Salt has a Python, whereas it may have neither `nc` nor `bash`. */
export async function tryConnections(access: HostAccess, addresses: Address[]): Promise<(true | string)[] | undefined> {
  const script = sh`for python in /opt/saltstack/salt/bin/python3 python3; do
  if command -v $python >/dev/null; then exec $python -c ${CONNECT} ${addresses.flatMap(({ host, port }) => [host, String(port)])}; fi
done`;
  const lines = (await run(access, "trying the master's ports", script)).stdout.split("\n").filter(Boolean);
  return lines.length === addresses.length ? lines.map((line) => line === CONNECTED || line) : undefined;
}
