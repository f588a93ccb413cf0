import type { Duplex } from "node:stream";
import pLimit from "p-limit";
import { sh } from "../../ssh/quote.js";
import type { MasterMachine } from "./machine.js";
import { type SaltInstall, type SaltLine, saltLineReader, saltProgram } from "./salt-command.js";

// It reports each ping in the `salt` command's words. Salt tries three times, so a silent master holds it for 15 s.
// It ends with its stdin even then, and so never outlives saltern.
const PYTHON = `
import json, os, queue, sys, threading, traceback
requests = queue.Queue()
def read():
    for line in sys.stdin:
        requests.put(line)
    os._exit(0)
threading.Thread(target=read).start()
try:
    import salt.client
    client = salt.client.get_local_client(sys.argv[1])
    print("salt", getattr(sys.modules.get("salt.version"), "__version__", "of no known version"))
    while True:
        jid, ids = json.loads(requests.get())
        if client.run_job(ids, "test.ping", tgt_type="list", jid=jid, timeout=5):
            print("jid: " + jid)
        print("exit: 0")
except BaseException:
    traceback.print_exc(0)
os._exit(0)
`;

/**
 * Only the Python that the `salt` command itself runs on will do: the one in its first line, or beside it in a onedir
 * package. `-I` keeps a folder named salt in the working directory from being imported.
 */
function clientScript(install: SaltInstall): string {
  return sh`salt=$(command -v -- ${saltProgram(install)}) && read -r first <"$salt" || exit
    set -f
    for program in \${first#??} "$(dirname "$(readlink -f "$salt")")/bin/python3"; do
      case \${program##*/} in
        *python*) command -v -- "$program" >/dev/null && exec "$program" -I -u -c ${PYTHON} ${install.configFile} 2>&1 ;;
      esac
    done`;
}

/** A master whose client fails this often in a row has none that we can use. */
const MOST_FAILURES = 3;

/** Salt's Python client, kept running, which sends a ping in milliseconds where each `salt` command takes a second. */
export class SaltClient {
  /** The line that `salt --version` would print, once the client has sent a ping. */
  versionLine: string | undefined;
  readonly #master: SaltInstall & { machine: MasterMachine };
  readonly #lifetime: AbortSignal;
  readonly #turns = pLimit(1);
  #process: Duplex | undefined;
  #failures = 0;

  constructor(master: SaltInstall & { machine: MasterMachine }, lifetime: AbortSignal) {
    this.#master = master;
    this.#lifetime = lifetime;
    lifetime.addEventListener("abort", () => this.#process?.destroy());
  }

  get isUsable(): boolean {
    return this.#failures < MOST_FAILURES;
  }

  /** Whether the master sent the ping, or knows none of the ids. Throws what the client said if it did neither. */
  ping(jid: string, ids: string[]): Promise<"sent" | "no-minions"> {
    return this.#turns(async () => {
      const lines = await exchange(await this.#running(), JSON.stringify([jid, ids]));
      const said = lines.flatMap((line) => ("text" in line ? line.text : []));
      this.versionLine ??= said.find((line) => /^salt \d/.test(line));
      const sent = lines.some((line) => "jid" in line);
      if (sent || lines.some((line) => "noMinions" in line)) {
        this.#failures = 0;
        return sent ? "sent" : "no-minions";
      }
      this.#failures++;
      this.#process?.destroy();
      throw new Error(said.at(-1) ?? "It is not there.");
    });
  }

  async #running(): Promise<Duplex> {
    this.#lifetime.throwIfAborted();
    if (this.#process && !this.#process.destroyed) return this.#process;
    const options = { subject: "Salt's client", signal: this.#lifetime };
    const started = await this.#master.machine.open(clientScript(this.#master), options);
    const end = (): void => void started.destroy();
    this.#process = started.on("error", end).on("end", end);
    if (this.#lifetime.aborted) end();
    return started;
  }
}

/** Sends one line, and gives what comes back until the client is done with it, or has ended. */
function exchange(client: Duplex, request: string): Promise<SaltLine[]> {
  return new Promise((resolve) => {
    const lines: SaltLine[] = [];
    const read = saltLineReader((line) => ("exit" in line ? done() : lines.push(line)));
    function done(): void {
      client.off("data", read).off("close", done);
      resolve(lines);
    }
    if (client.destroyed) done();
    else client.on("data", read).on("close", done).write(`${request}\n`);
  });
}
