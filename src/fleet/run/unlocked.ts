import type { Mapping } from "../../common/data.js";
import type { Target } from "../machine/target.js";
import { displayNamesOf } from "../results.js";
import type { Task, Turn } from "./run.js";
import type { Ending } from "./track.js";

/** A task for each machine, for work that changes no record. Masters go first, so that their minions share the login. */
export function unlockedTasks(
  targets: Target[],
  work: (target: Target, turn: Turn) => Promise<Ending>,
  failure?: Mapping,
): Task[] {
  const rank = ({ spec }: Target): number => (spec.settings.make_master ? 0 : 1);
  return [...displayNamesOf(targets.toSorted((one, other) => rank(one) - rank(other)))].map(([target, name]) => ({
    name,
    path: [name],
    failure,
    run: (turn: Turn) => work(target, turn),
  }));
}
