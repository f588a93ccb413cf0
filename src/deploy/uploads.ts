// Clearing away the folder of uploads, which holds the minion's private key, and the script that may still run in it.
import { sleep } from "../common/wait.js";
import type { HostContext } from "./context.js";
import { platformOf } from "./platform/index.js";

export function uploadsLeft({ spec, record: { value } }: HostContext): string[] {
  return value.uploads
    ? [`uploads, with the minion's key, in ${value.uploads} on ${value.login?.host ?? spec.name}`]
    : [];
}

/** Also ends a script that still runs there, as after a lost connection, and lists the packages that it has broken. */
export async function removeUploads(context: HostContext): Promise<string[]> {
  const { spec, record } = context;
  const { uploads = "", login } = record.value;
  const kept = spec.settings.keep_tmp ? uploadsLeft(context) : [];
  const broken = await platformOf(context).unstage(uploads);
  await record.save({ uploads: undefined });
  const damage = `half-installed packages on ${login?.host ?? spec.name}, which the next deploy mends: ${broken.join(", ")}`;
  return broken.length > 0 ? [...kept, damage] : kept;
}

/** Ending a script in the middle of a package install can leave the host worse off, so it gets some time. */
const EARLIER_SCRIPT_S = 300;

/** Clears away the uploads of a run that was killed, once its script has ended. */
export async function outwaitEarlierRun(context: HostContext): Promise<void> {
  const { spec, record, report, signal } = context;
  const { uploads } = record.value;
  if (!uploads) return;
  const end = performance.now() + Math.min(spec.settings.script_timeout, EARLIER_SCRIPT_S) * 1000;
  for (let round = 0; performance.now() < end && (await platformOf(context).isInstalling(uploads)); round++) {
    if (round === 0) report({ type: "notice", machine: spec.name, message: "Waiting for an earlier run's script." });
    await sleep(Math.min(200 * (round + 1), 3000), signal);
  }
  await removeUploads(context);
}
