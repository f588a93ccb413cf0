import { closeSync, openSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { RunEvent } from "../../common/events.js";
import { giveToFolderOwner, makePrivateFolder } from "../../common/private-files.js";
import { formatProblem } from "../../common/problem.js";

function textOf(event: RunEvent): string {
  if (event.type === "output") return event.lines.join("\n");
  const { type, machine: _, ...rest } = event as RunEvent & { machine?: string };
  const words = event.type === "warning" ? [formatProblem(event.problem)] : Object.values(rest);
  return `[${new Date().toISOString()}] ${type} ${words.join(" ")}`;
}

/** All that happened to one machine in one run. Writes are synchronous, so that output cannot pile up in memory. */
export class MachineLog {
  readonly path: string;
  readonly #onFault: (error: unknown) => void;
  #descriptor: number | undefined;
  #ended = false;

  constructor(path: string, onFault: (error: unknown) => void) {
    this.path = path;
    this.#onFault = onFault;
  }

  write(event: RunEvent): void {
    if (this.#ended) return;
    try {
      if (this.#descriptor === undefined) {
        makePrivateFolder(dirname(this.path));
        this.#descriptor = openSync(this.path, "a", 0o600);
        giveToFolderOwner(this.path);
      }
      writeFileSync(this.#descriptor, `${textOf(event)}\n`);
    } catch (error) {
      this.close();
      this.#onFault(error);
    }
  }

  close(): void {
    if (this.#descriptor !== undefined && !this.#ended) closeSync(this.#descriptor);
    this.#ended = true;
  }
}
