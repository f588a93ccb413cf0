import type { Mapping } from "../../common/data.js";
import { mastersFirst, type Target } from "../machine/target.js";
import { displayNamesOf } from "../results.js";
import type { Task, Turn } from "./run.js";
import type { Ending } from "./track.js";

/** A task for each machine, for work that changes no record. */
export function unlockedTasks(
  targets: Target[],
  work: (target: Target, turn: Turn) => Promise<Ending>,
  failure?: Mapping,
): Task[] {
  return [...displayNamesOf(mastersFirst(targets).flat())].map(([target, name]) => ({
    name,
    path: [name],
    failure,
    run: (turn: Turn) => work(target, turn),
  }));
}
