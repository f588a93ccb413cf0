import pLimit from "p-limit";
import { sleep } from "../../common/wait.js";

export interface Schedule<Task> {
  tasks: readonly Task[];
  /** Tasks of the list that must go well first. There is no loop among them. */
  requires(task: Task): readonly Task[];
  poolSize: number;
  /** Whether it went well; or `busy`, to give its place to another and be tried again. Never rejects. */
  attempt(task: Task): Promise<boolean | "busy">;
  /** Called in place of `attempt`. `failed` is empty after an interrupt. */
  skip(task: Task, failed: Task[]): void;
  signal: AbortSignal;
}

/** Starts each task as soon as all that it requires went well and the pool has room. A serial run is a pool of one. */
export async function schedule<Task>({
  tasks,
  requires,
  poolSize,
  attempt,
  skip,
  signal,
}: Schedule<Task>): Promise<void> {
  const pool = pLimit(poolSize);
  const settle = new Map<Task, (ok: boolean) => void>();
  const ended = new Map(tasks.map((task) => [task, new Promise<boolean>((resolve) => settle.set(task, resolve))]));

  async function run(task: Task): Promise<boolean> {
    const needed = requires(task);
    const outcomes = await Promise.all(needed.map((other) => ended.get(other)));
    const failed = needed.filter((_, index) => outcomes[index] === false);
    for (let pause = 50; failed.length === 0 && !signal.aborted; pause = Math.min(pause * 1.5, 1000)) {
      const outcome = await pool(() => (signal.aborted ? "busy" : attempt(task)));
      if (outcome !== "busy") return outcome;
      // Only an interrupt ends the sleep early, and the loop sees that.
      await sleep(pause, signal).catch(() => {});
    }
    skip(task, signal.aborted ? [] : failed);
    return false;
  }

  await Promise.all(tasks.map(async (task) => settle.get(task)?.(await run(task))));
}
