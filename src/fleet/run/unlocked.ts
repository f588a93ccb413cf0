import type { Mapping } from "../../common/data.js";
import type { Subject } from "../machines/subject.js";
import { labelsOf } from "../results.js";
import type { Task, Turn } from "./run.js";
import type { Ending } from "./track.js";

/** A task for each machine, for work that changes no record. Masters go first, so that their minions share the login. */
export function unlockedTasks(
  subjects: Subject[],
  work: (subject: Subject, turn: Turn) => Promise<Ending>,
  failure?: Mapping,
): Task[] {
  const rank = ({ spec }: Subject): number => (spec.settings.make_master ? 0 : 1);
  return [...labelsOf(subjects.toSorted((one, other) => rank(one) - rank(other)))].map(([subject, name]) => ({
    name,
    path: [name],
    failure,
    run: (turn: Turn) => work(subject, turn),
  }));
}
