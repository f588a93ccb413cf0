import { SalternError } from "../common/errors.js";
import { gcText, jobList, jobTimeline } from "../output/jobs.js";
import { type Command, refuseWords } from "./command.js";

/** Tables for people, and the stored data once `--out` asks for a format. */
export const jobs: Command = async ({ flags, words: [jid, ...others], signal, open, print, printText }) => {
  refuseWords(others, "jobs JID");
  const saltern = await open();
  const filter = { failed: flags.failed, machine: flags.machine, signal };
  const none = flags.failed || flags.machine ? "No recorded run matches." : "No run has been recorded.";
  if (jid === undefined) {
    const all = await saltern.jobs(filter);
    if (flags.out) await print(Object.fromEntries(all.map((job) => [job.jid, job])));
    else await printText(all.length > 0 ? jobList(all) : none);
    const faults = all.flatMap(({ error }) => error ?? []);
    if (faults.length > 0) throw new SalternError("job-unreadable", faults.join("\n"));
    return;
  }
  const job = await saltern.job(jid, filter);
  const missing = jid === "last" ? none : `There is no job ${jid}.`;
  if (!job) throw new SalternError("no-such-job", missing, { fix: '"saltern jobs" lists them.' });
  await (flags.out ? print(job) : printText(jobTimeline(job)));
};

export const gc: Command = async ({ flags, words, signal, planned: { dryRun }, open, print, printText }) => {
  refuseWords(words, "gc");
  const result = await (await open()).gc({ olderThan: flags["older-than"], dryRun, signal });
  await (flags.out ? print(result) : printText(gcText(result, Boolean(dryRun))));
};
