import type { Progress } from "../../deploy/after/context.js";
import type { SavedRecord } from "../../deploy/context.js";
import type { Journal, Resource } from "../../drivers/driver.js";
import type { MachineRecord } from "../../store/record.js";
import type { Lock } from "../../store/store.js";

function isSame(one: Resource, other: Resource): boolean {
  return one.kind === other.kind && one.id === other.id;
}

export function progressOf(record: MachineRecord | undefined): Progress {
  return { followUps: record?.followUps ?? [], exports: record?.exports ?? {} };
}

/** A record in memory and in the store. Writes go in the order that they were asked for. */
export class LockedRecord implements SavedRecord {
  value: MachineRecord;
  /** Whether this run has written it. */
  written = false;
  /** Set while undoing: a full disk must not keep a machine from being removed. */
  onFault: ((error: unknown) => void) | undefined;
  readonly #lock: Lock | undefined;
  #writing: Promise<unknown> = Promise.resolve();

  /** With no lock it lives in memory only. */
  constructor(value: MachineRecord, lock: Lock | undefined) {
    this.value = value;
    this.#lock = lock;
  }

  /** Changes that can wait for the next `save`. */
  note(changes: Partial<MachineRecord>): void {
    this.value = { ...this.value, ...changes };
  }

  save(changes: Partial<MachineRecord>): Promise<void> {
    this.note(changes);
    const write = this.#writing.then(async () => {
      await this.#lock?.save(this.value);
      this.written = true;
    });
    this.#writing = write.catch(() => {});
    return this.onFault ? write.catch(this.onFault) : write;
  }

  async confirm(): Promise<void> {
    await this.#lock?.confirm();
  }

  async remove(): Promise<void> {
    await this.#writing;
    await this.#lock?.remove(this.value);
  }

  get journal(): Journal {
    const resources = (): Resource[] => this.value.resources;
    const without = (resource: Resource): Resource[] => resources().filter((other) => !isSame(other, resource));
    return {
      get resources() {
        return resources();
      },
      add: (resource) => this.save({ resources: [...without(resource), resource] }),
      remove: (resource) => this.save({ resources: without(resource) }),
    };
  }
}
