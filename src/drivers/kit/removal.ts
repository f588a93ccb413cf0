import type { Mapping } from "../../common/data.js";
import { messageOf } from "../../common/errors.js";
import type { DestroyRequest, Resource } from "../driver.js";
import { forget, lagLeft } from "./journal.js";

/** One destroy: what was asked, what was found, and what has come of it so far. */
export class Removal<Raw> {
  readonly request: DestroyRequest;
  readonly location: string | undefined;
  /** The machine's id, if it is known to have had one. */
  id: string | undefined;
  /** The machine as it was before it was removed. It may have been gone already. */
  found: Raw | undefined;
  /** salt-cloud's fields for `-d`. */
  readonly output: Mapping = {};
  readonly leftBehind: string[] = [];
  readonly kept: string[] = [];
  readonly #consistencyMs: number;

  constructor(request: DestroyRequest, location: string | undefined, consistencyMs: number) {
    this.request = request;
    this.location = location;
    this.#consistencyMs = consistencyMs;
  }

  /** Disks that may hold data go only when a create is undone, and not even then under `keepData`. */
  get deletesData(): boolean {
    return this.request.rollback && !this.request.keepData;
  }

  /** Runs `remove`, and takes `settled` out of the journal. A failure stops nothing else, and is listed under `what`. */
  async attempt(what: string, settled: Resource[], remove: () => Promise<unknown>): Promise<void> {
    try {
      await remove();
      await forget(this.request.journal, ...settled);
    } catch (error) {
      this.leftBehind.push(`${what}: ${messageOf(error)}`);
    }
  }

  /** Names something that stays on purpose. `what` is its kind and id. */
  keep(what: string, why: string): void {
    this.kept.push(`${what}: ${why}`);
  }

  /** How much longer the cloud may deny knowing what this entry of the journal names. */
  lagLeft(entry: Resource | undefined): number {
    return lagLeft(entry, this.#consistencyMs);
  }
}
