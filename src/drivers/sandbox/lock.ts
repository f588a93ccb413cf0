import { SalternError } from "../../common/errors.js";
import { waitFor } from "../../common/wait.js";
import { releaseFileLock, takeFileLock } from "../../store/file-lock.js";
import { newHolder } from "../../store/holder.js";

export type Release = () => Promise<void>;

/** Takes the lock, or says who holds it. One whose holder has died is free. */
export async function tryLock(folder: string): Promise<Release | string> {
  const taken = await takeFileLock(folder, newHolder(folder, "sandbox"));
  return "file" in taken ? () => releaseFileLock(taken.file) : taken.heldBy;
}

export async function withLock<T>(folder: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
  let holder = "";
  const probe = async (): Promise<Release | undefined> => {
    const taken = await tryLock(folder);
    if (typeof taken !== "string") return taken;
    holder = taken;
    return undefined;
  };
  const onTimeout = (): Error => new SalternError("sandbox-busy", `The sandbox's lock ${folder} is held by ${holder}.`);
  const release = await waitFor(folder, probe, {
    timeoutMs: 300_000,
    signal,
    intervalMs: 20,
    maxIntervalMs: 250,
    onTimeout,
  });
  return work().finally(release);
}
