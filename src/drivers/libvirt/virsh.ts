import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { open, unlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text as readAll } from "node:stream/consumers";
import pLimit from "p-limit";
import { CloudError, codeOf, type Reporter, retrying, seconds } from "../kit/index.js";
import type { LibvirtProvider } from "./settings.js";

// virsh gives no error codes. Its words decide only whether to try again: what exists is learned from listings.
const NOT_CONNECTED = /failed to connect to the hypervisor/;
const CUT_OFF = /Disconnected from|End of file while reading|Cannot (recv|write) data|client socket is closed/;
const DENIED = /Permission denied|authentication (failed|unavailable)|Host key verification failed|access denied/;
const WILL_PASS = /still being allocated|still in use|asynchronous jobs running|cannot acquire state change lock/;
const NO_SUCH_PLACE = /No such file or directory|Could not resolve|no connection driver/;

/** Linux allows one argument 128 KiB. */
const COMMANDS_PER_BATCH = 400;
const LEAST_REPLY_MS = 60_000;

/** The word that stands for `Call.input` among a command's arguments. */
export const INPUT = "/dev/stdin";

interface Call {
  signal: AbortSignal;
  input?: string | Buffer;
  /** It copies a disk. */
  slow?: boolean;
}

export const lines = (text = ""): string[] => text.split("\n").flatMap((line) => line.trim() || []);

const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

/** virsh reads only real files. This one has no name, so the secrets of user data do not outlive a crash. */
async function namelessFile(content: string | Buffer) {
  const path = join(tmpdir(), `saltern-${randomUUID()}`);
  const file = await open(path, "wx+", 0o600);
  await unlink(path);
  await file.write(Buffer.from(content), 0, undefined, 0);
  return file;
}

/** One libvirt connection URI, reached by running `virsh`. */
export class Virsh {
  readonly #settings: LibvirtProvider["settings"];
  readonly #report: Reporter;
  // Together under the ten logins that sshd lets begin at once. Apart, so that a poll does not queue behind copies.
  readonly #lanes = { quick: pLimit(6), slow: pLimit(3) };

  constructor({ settings }: LibvirtProvider, report: Reporter) {
    this.#settings = settings;
    this.#report = report;
  }

  /** One attempt at one command. */
  async run(words: string[], call: Call): Promise<string> {
    const { code, stdout, stderr } = await this.#spawn(words, `${words[0]}`, call);
    if (code !== 0) throw this.#failure(`${words[0]}`, stderr);
    return stdout.trim();
  }

  /** Tries `work` again while the connection fails, so it must look at what there is before it changes anything. */
  retrying<T>(signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    return retrying(work, { timeoutMs: this.#settings.api_timeout * 1000, signal });
  }

  /** The output of each command, over one connection. One for which `mayFail` holds gives "" if libvirt refuses it. */
  async read(commands: string[][], signal: AbortSignal, mayFail = (_command: string[]) => false): Promise<string[]> {
    const outputs: string[] = [];
    for (let start = 0; start < commands.length; start += COMMANDS_PER_BATCH) {
      const some = commands.slice(start, start + COMMANDS_PER_BATCH);
      outputs.push(...(await this.retrying(signal, () => this.#batch(some, signal, mayFail))));
    }
    return outputs;
  }

  /** What `pool-list` or `net-list` shows. */
  async names(command: string, signal: AbortSignal): Promise<{ active: string[]; inactive: string[] }> {
    const list = [command, "--name"];
    const [active, inactive] = await this.read([list, [...list, "--inactive"]], signal);
    return { active: lines(active), inactive: lines(inactive) };
  }

  async #batch(commands: string[][], signal: AbortSignal, mayFail: (command: string[]) => boolean): Promise<string[]> {
    const mark = randomUUID();
    // The exit code is only the last command's, so the end of each command is marked on both streams.
    const script = commands.map((words) => `${words.map(quoted).join(" ")}; echo ${mark}; echo --err ${mark};`);
    const what = [...new Set(commands.map(([name]) => name))].join(", ");
    const { stdout, stderr } = await this.#spawn([script.join("")], what, { signal });
    const [outputs, errors] = [stdout.split(mark), stderr.split(`error: ${mark}`)];
    if (outputs.length <= commands.length || NOT_CONNECTED.test(stderr) || CUT_OFF.test(stderr)) {
      throw this.#failure(what, errors.join(""));
    }
    return commands.map((words, index) => {
      const said = errors[index] ?? "";
      if (!/^error: /m.test(said)) return (outputs[index] ?? "").trim();
      if (mayFail(words)) return "";
      throw this.#failure(`${words[0]}`, said);
    });
  }

  #spawn(words: string[], what: string, { signal, input, slow }: Call) {
    const { url, api_timeout, copy_timeout } = this.#settings;
    const timeout = Math.ceil(slow ? copy_timeout * 1000 : Math.max(api_timeout * 1000, LEAST_REPLY_MS));
    return this.#lanes[slow ? "slow" : "quick"](async () => {
      signal.throwIfAborted();
      this.#report({ type: "log", level: "debug", message: `libvirt: virsh ${what}` });
      const file = input === undefined ? undefined : await namelessFile(input);
      const env = { ...process.env, LC_ALL: "C.UTF-8", LANGUAGE: "", VIRSH_DEBUG: undefined };
      // Detached, it has no terminal for ssh to ask for a password on.
      const child = spawn("virsh", ["--quiet", `--connect=${url}`, ...words], {
        ...{ env, signal, timeout, detached: true },
        stdio: [file?.fd ?? "ignore", "pipe", "pipe"],
      });
      try {
        const streams = [readAll(child.stdout as Readable), readAll(child.stderr as Readable)] as const;
        const [stdout, stderr, [code]] = await Promise.all([...streams, once(child, "close")]);
        if (!child.killed) return { code, stdout, stderr };
        const fix = `${slow ? "copy_timeout" : "api_timeout"} sets the limit.`;
        throw new CloudError("timeout", `${url} did not finish ${what} in ${seconds(timeout)}.`, { unsure: true, fix });
      } catch (error) {
        signal.throwIfAborted();
        if (codeOf(error) !== "ENOENT") throw error;
        const fix = "Install it: the package is libvirt-clients or libvirt-client.";
        throw new CloudError("cloud-unreachable", "The libvirt driver needs virsh, which is not on PATH.", { fix });
      } finally {
        await file?.close();
      }
    });
  }

  #failure(what: string, stderr: string): CloudError {
    const { url } = this.#settings;
    const reasons = new Set(lines(stderr.replace(/^error: /gm, "")));
    const said = [...reasons].join(": ").replace(/\.$/, "") || "virsh gives no reason";
    const [unconnected, cutOff] = [NOT_CONNECTED.test(stderr), CUT_OFF.test(stderr)];
    if (unconnected && DENIED.test(stderr)) {
      const fix = "Join the libvirt group on the hypervisor. Over SSH, a login must work without any question.";
      return new CloudError("cloud-permission", `${url} refused the connection: ${said}.`, { fix });
    }
    if (unconnected || cutOff) {
      const transient = cutOff && !NO_SUCH_PLACE.test(stderr);
      const failure = { transient, unsure: cutOff, fix: "Check url, and that libvirt runs there." };
      return new CloudError("cloud-unreachable", `${url} did not answer ${what}: ${said}.`, failure);
    }
    return new CloudError("cloud-refused", `libvirt refused ${what}: ${said}.`, { transient: WILL_PASS.test(stderr) });
  }
}
