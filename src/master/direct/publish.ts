import type { SalternError } from "../../common/errors.js";
import { tailOf } from "../../common/lines.js";
import type { RunResult } from "../../ssh/host.js";
import { denied, sentence, unreachable, WITHOUT_PING } from "../errors.js";
import type { EventFeed, SaltEvent } from "../event-feed.js";
import type { Job } from "../job.js";
import type { MasterMachine } from "./machine.js";
import { jobScript, NOT_FOUND, type SaltInstall, type SaltLine, saltLineReader, saltProgram } from "./salt-command.js";

/** The dispatcher ends every job long before this. */
const COMMAND_LIMIT_MS = 24 * 3600 * 1000;

export interface Publishing extends SaltInstall {
  label: string;
  machine: MasterMachine;
  feed: EventFeed;
}

/**
 * Publishes a job with the `salt` command. Once the bus shows the job, its answers are taken from there and the command
 * is ended, so that a silent minion holds no process. Where there is no bus, they are read from the command's output.
 */
export async function publishWithSalt(master: Publishing, job: Job): Promise<void> {
  await master.feed.connect(job.signal);
  await new Publication(master, job).run();
}

class Publication {
  readonly #command = new AbortController();
  #jid: string | undefined;
  /** Job events that came before the command had told us its jid. */
  #early: SaltEvent[] = [];
  #onBus = false;
  #busLost = false;

  constructor(
    readonly master: Publishing,
    readonly job: Job,
  ) {}

  async run(): Promise<void> {
    const { master, job } = this;
    job.signal.throwIfAborted();
    const stopListening = master.feed.listen({ hear: (event) => this.#hear(event), lost: () => this.#loseBus() });
    job.signal.addEventListener("abort", () => {
      stopListening();
      this.#command.abort();
    });
    const read = saltLineReader((line) => this.#read(line));
    try {
      const result = await master.machine.run(jobScript(master, job), {
        subject: "the salt command",
        onOutput: (chunk, stream) => stream === "stdout" && read(chunk),
        timeoutMs: COMMAND_LIMIT_MS,
        signal: this.#command.signal,
      });
      if (!this.#onBus) this.#finish(result);
    } catch (error) {
      if (!this.#command.signal.aborted) throw error;
    }
  }

  #hear(event: SaltEvent): void {
    if (this.#jid === undefined) {
      if (event.tag.startsWith("salt/job/")) this.#early.push(event);
    } else if (this.job.hear(this.#jid, event) && event.tag === `salt/job/${this.#jid}/new` && !this.#busLost) {
      this.#onBus = true;
      this.#command.abort();
    }
  }

  #loseBus(): void {
    this.#busLost = true;
    if (!this.#onBus) return;
    const message = `The connection to ${this.master.label} ended while ${this.job.call.fun} was under way.`;
    this.job.fail(unreachable(message, { fix: "See that salt-master is running, and run this again." }));
  }

  #read(line: SaltLine): void {
    if (this.#onBus) return;
    if ("noMinions" in line) {
      this.job.end();
    } else if ("jid" in line) {
      this.#jid ??= line.jid;
      for (const event of this.#early.splice(0)) this.#hear(event);
      this.job.published();
    } else if (this.#jid !== undefined) {
      for (const [id, value] of line.answers) this.job.answer(id, { value, retcode: 0 });
    }
  }

  #finish(result: RunResult): void {
    if (this.#jid === undefined || result.code > 2) throw saltFailure(this.master, result);
    // The command tells only that some minion failed, so none of them can count as a success.
    if (result.code === 1) for (const answer of this.job.answers.values()) answer.retcode ||= 1;
    this.job.end();
  }
}

function saltFailure(master: Publishing, { code, stdout, stderr }: RunResult): SalternError {
  const { label, machine } = master;
  if (code === NOT_FOUND) {
    const where = master.binDir ? `at ${saltProgram(master)}` : "on PATH";
    return unreachable(`There is no \`salt\` command ${where} on ${machine.name}, so no minion can be pinged.`, {
      fix: `Install salt-master, or put its commands on PATH. ${WITHOUT_PING}`,
    });
  }
  const output = tailOf(`${stdout}\n${stderr}`);
  if (/authenticat|authoriz|permission|not permitted|could not access/i.test(output)) {
    const fix = `Run as root or as the master's user, or allow this user in \`publisher_acl\`. ${WITHOUT_PING}`;
    return denied(sentence(`${label} does not take commands from this user.`), { output, fix });
  }
  return unreachable(`The \`salt\` command could not run a job on ${label} (exit ${code}).`, {
    output,
    fix: `See that salt-master is running. ${WITHOUT_PING}`,
  });
}
