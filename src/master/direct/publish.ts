import type { Duplex } from "node:stream";
import { type SalternError, sentence } from "../../common/errors.js";
import { OutputLines } from "../../common/lines.js";
import { cutOff, denied, unreachable, WITHOUT_PING } from "../errors.js";
import type { EventFeed, SaltEvent } from "../event-feed.js";
import type { Job } from "../job.js";
import type { MasterMachine } from "./machine.js";
import {
  jobInput,
  NOT_FOUND,
  type SaltInstall,
  type SaltLine,
  saltLineReader,
  saltProgram,
  saltScript,
} from "./salt-command.js";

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
  const command = await master.machine.open(saltScript(master), { subject: "the salt command", signal: job.signal });
  // An error is learnt of by reading. This listener only keeps a late one from ending the process.
  command.on("error", () => {});
  await new Publication(master, job, command).run().finally(() => command.destroy());
}

class Publication {
  readonly #messages = new OutputLines();
  #jid: string | undefined;
  /** Job events that came before the command had told us its jid. */
  #early: SaltEvent[] = [];
  #onBus = false;
  #busLost = false;

  constructor(
    readonly master: Publishing,
    readonly job: Job,
    readonly command: Duplex,
  ) {}

  async run(): Promise<void> {
    const { master, job, command } = this;
    job.signal.throwIfAborted();
    const stopListening = master.feed.listen({ hear: (event) => this.#hear(event), lost: () => this.#loseBus() });
    job.signal.addEventListener("abort", () => {
      stopListening();
      command.destroy();
    });
    const read = saltLineReader((line) => this.#read(line));
    try {
      command.write(jobInput(master, job));
      for await (const chunk of command) read(chunk);
      throw new Error("The salt command was cut off.");
    } catch (error) {
      if (!this.#onBus && !job.signal.aborted) throw error;
    }
  }

  #hear(event: SaltEvent): void {
    if (this.#jid === undefined) {
      if (event.tag.startsWith("salt/job/")) this.#early.push(event);
    } else if (this.job.hear(this.#jid, event) && event.tag === `salt/job/${this.#jid}/new` && !this.#busLost) {
      this.#onBus = true;
      this.command.destroy();
    }
  }

  #loseBus(): void {
    this.#busLost = true;
    if (this.#onBus) this.job.fail(cutOff(this.master.label, this.job.call.fun));
  }

  #read(line: SaltLine): void {
    if (this.#onBus) return;
    if ("text" in line) {
      this.#messages.write(`${line.text}\n`);
    } else if ("exit" in line) {
      this.#finish(line.exit);
    } else if ("noMinions" in line) {
      this.job.end();
    } else if ("jid" in line) {
      this.#jid ??= line.jid;
      for (const event of this.#early.splice(0)) this.#hear(event);
      this.job.published();
    } else if (this.#jid !== undefined) {
      for (const [id, value] of line.answers) this.job.answer(id, { value, retcode: 0 });
    }
  }

  #finish(code: number): void {
    if (this.#jid === undefined || code > 2) throw saltFailure(this.master, code, this.#messages.tail);
    // The command tells only that some minion failed, so none of them can count as a success.
    if (code === 1) for (const answer of this.job.answers.values()) answer.retcode ||= 1;
    this.job.end();
  }
}

function saltFailure(master: Publishing, code: number, output: string): SalternError {
  const { label, machine } = master;
  if (code === NOT_FOUND) {
    const where = master.binDir ? `at ${saltProgram(master)}` : "on PATH";
    return unreachable(`There is no \`salt\` command ${where} on ${machine.name}, so no minion can be pinged.`, {
      fix: `Install salt-master, or put its commands on PATH. ${WITHOUT_PING}`,
    });
  }
  if (/authenticat|authoriz|permission|not permitted|could not access/i.test(output)) {
    const fix = `Run as root or as the master's user, or allow this user in \`publisher_acl\`. ${WITHOUT_PING}`;
    return denied(sentence(`${label} does not take commands from this user.`), { output, fix });
  }
  return unreachable(`The \`salt\` command could not run a job on ${label} (exit ${code}).`, {
    output,
    fix: `See that salt-master is running. ${WITHOUT_PING}`,
  });
}
