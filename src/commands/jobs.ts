import { SalternError } from "../common/errors.js";
import { jobList, jobTimeline } from "../output/jobs.js";
import { type Command, refuseWords } from "./command.js";

/** Tables for people, and the stored data once `--out` asks for a format. */
export const jobs: Command = async ({ flags, words: [jid, ...others], signal, open, print, printText }) => {
  refuseWords(others, "jobs JID");
  const saltern = await open();
  if (jid === undefined) {
    const all = await saltern.jobs({ signal });
    await (flags.out ? print(Object.fromEntries(all.map((job) => [job.jid, job]))) : printText(jobList(all)));
    const faults = all.flatMap(({ error }) => error ?? []);
    if (faults.length > 0) throw new SalternError("job-unreadable", faults.join("\n"));
    return undefined;
  }
  const job = await saltern.job(jid, { signal });
  if (!job) throw new SalternError("no-such-job", `There is no job ${jid}.`, { fix: '"saltern jobs" lists them.' });
  await (flags.out ? print(job) : printText(jobTimeline(job)));
  return undefined;
};
