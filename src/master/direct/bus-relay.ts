import type { Duplex } from "node:stream";
import { abortable } from "../../common/wait.js";
import type { Host } from "../../ssh/host.js";
import { sh } from "../../ssh/quote.js";
import { Refused, type SocketAddress } from "./machine.js";

// Each relay prints one letter, and then joins the socket to its stdin and stdout, until either ends.
const STATUS = { open: "O", denied: "D", missing: "M", noInterpreter: "N" };

const PYTHON = `
import os, select, socket, sys
def dial(to):
    if to.isdigit():
        return socket.create_connection(("127.0.0.1", int(to)))
    s = socket.socket(socket.AF_UNIX)
    s.connect(to)
    return s
def put(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
try:
    bus = dial(sys.argv[1])
except OSError as error:
    put(b"${STATUS.denied}" if isinstance(error, PermissionError) else b"${STATUS.missing}")
    sys.exit()
put(b"${STATUS.open}")
while True:
    for ready in select.select([0, bus], [], [])[0]:
        data = bus.recv(65536) if ready is bus else os.read(0, 65536)
        if not data:
            sys.exit()
        put(data) if ready is bus else bus.sendall(data)
`;

const NODE = `
const dial = (to) => new Promise((resolve, reject) => {
  const socket = process.getBuiltinModule("net").connect(/^\\d+$/.test(to) ? { host: "127.0.0.1", port: +to } : to);
  socket.on("connect", () => resolve(socket)).on("error", reject);
});
const finish = (last) => process.stdout.write(last, () => process.exit());
dial(process.argv[1]).then((bus) => {
  process.stdout.write("${STATUS.open}");
  bus.on("close", () => finish("")).pipe(process.stdout);
  process.stdin.on("end", () => finish("")).pipe(bus);
}, (error) => finish(error.code === "EACCES" ? "${STATUS.denied}" : "${STATUS.missing}"));
`;

/** sudo's PATH may lack the places that Salt is installed in. */
export const SALT_PATH = "PATH=$PATH:/usr/local/bin:/opt/saltstack/salt; export PATH";

/** Any master has the Python that runs Salt: in the `salt` command's first line, or in the onedir package. */
function relayScript(address: SocketAddress): string {
  return `${SALT_PATH}\n${sh`
    first=; salt=$(command -v salt) && read -r first <"$salt"
    set -f
    for program in \${first#??} /opt/saltstack/salt/bin/python3 python3 node; do
      command -v -- "$program" >/dev/null 2>&1 || continue
      case \${program##*/} in
        *python*) exec "$program" -I -c ${PYTHON} ${address} ;;
        node) exec "$program" -e ${NODE} ${address} ;;
      esac
    done
    printf ${STATUS.noInterpreter}`}`;
}

/** The bus's sockets belong to the master's user, so SSH's own forwarding, which runs as the login, cannot open them. */
export async function relayBus(host: Host, address: SocketAddress, signal: AbortSignal): Promise<Duplex | undefined> {
  const stream = await host.open(relayScript(address), { subject: "the master's event bus", root: true, signal });
  let status: string | undefined;
  try {
    status = await abortable(firstByte(stream), signal);
  } finally {
    if (status !== STATUS.open) stream.destroy();
  }
  if (status === STATUS.denied) throw new Refused("denied", String(address));
  if (status === STATUS.missing) throw new Refused("missing", String(address));
  return status === STATUS.open ? stream : undefined;
}

function firstByte(stream: Duplex): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    const read = (): void => {
      const byte: Buffer | null = stream.read(1);
      if (byte === null) return;
      stream.off("readable", read);
      resolve(byte.toString());
    };
    const ended = (): void => resolve(undefined);
    stream.on("readable", read).on("error", reject).once("end", ended).once("close", ended);
  });
}
