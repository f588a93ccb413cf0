import type { Duplex } from "node:stream";
import type { MasterMachine } from "./machine.js";
import { type SaltInstall, saltLineReader, saltScript } from "./salt-command.js";

/** Starts `salt` commands. While a minion is expected, one stands ready for its ping. */
export class SaltStarter {
  readonly #master: SaltInstall & { machine: MasterMachine };
  readonly #lifetime: AbortSignal;
  readonly #expected = new Set<string>();
  #spare: Promise<Duplex | undefined> | undefined;

  constructor(master: SaltInstall & { machine: MasterMachine }, lifetime: AbortSignal) {
    this.#master = master;
    this.#lifetime = lifetime;
    lifetime.addEventListener("abort", () => this.#dropSpare());
  }

  expect(id: string): void {
    this.#expected.add(id);
    this.#restock();
  }

  forget(id: string): void {
    this.#expected.delete(id);
    if (this.#expected.size === 0) this.#dropSpare();
  }

  /** Lends `work` a command that waits for its job, which is for `ids`. */
  async use(ids: string[], work: (command: Duplex) => Promise<void>): Promise<void> {
    const ready = this.#spare;
    this.#spare = undefined;
    for (const id of ids) this.#expected.delete(id);
    const spare = (await ready)?.pause().removeAllListeners("data");
    const command = spare?.readable ? spare : await this.#start();
    try {
      await work(command);
    } finally {
      command.destroy();
      this.#restock();
    }
  }

  #restock(): void {
    if (this.#expected.size === 0 || this.#lifetime.aborted) return;
    // A spare only saves time. What keeps it from starting will show when a command is needed.
    this.#spare ??= this.#start().then(untilItEnds, () => undefined);
  }

  #dropSpare(): void {
    void this.#spare?.then((command) => command?.destroy());
    this.#spare = undefined;
  }

  async #start(): Promise<Duplex> {
    const options = { subject: "the salt command", signal: this.#lifetime };
    const command = await this.#master.machine.open(saltScript(this.#master), options);
    // Its user learns of an error by reading. Until then, one only means that this command is not used.
    return command.on("error", () => command.destroy());
  }
}

/** A spare may end while it waits, such as on a new master that has no Salt yet. */
function untilItEnds(command: Duplex): Duplex {
  const read = saltLineReader((line) => "exit" in line && command.destroy());
  return command.on("data", read).once("end", () => command.destroy());
}
