import type { MachineRun } from "./run.js";

export interface Step {
  /** As `failed_step`, the events and the job's timeline give it. */
  name: string;
  /** It is not shown as a step of its own. */
  silent?: true;
  needed?(run: MachineRun): boolean;
  /** Whatever it changes, it saves in the record first. */
  run(run: MachineRun): Promise<void>;
  /** What the record shows of its work, in the words of `left_behind`. Empty if there is nothing to undo. */
  leaves?(run: MachineRun): string[];
  /** Works from the record alone, so that it serves a later process too. Gives what it could not put right. */
  undo?(run: MachineRun): Promise<string[]>;
  /** Once all steps are undone: clears what its work has caused meanwhile. Gives what it could not. */
  afterUndo?(run: MachineRun): Promise<string[]>;
  /** Its work lies inside the machine, so a machine that is about to be deleted needs no undo of it. */
  inMachine?: true;
  /** Its work lets the machine in to a master, or holds a secret, so it is undone even if the machine is kept. */
  undoneEvenIfKept?: true;
}
