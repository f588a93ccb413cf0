import type { CreateRequest, Destroyed, DestroyRequest } from "../driver.js";
import { CloudError } from "./errors.js";
import { entries, forget } from "./journal.js";
import { madeByLaunch } from "./launch.js";
import { removeLoginKey } from "./login-key.js";
import type { MachineRef, Machines } from "./machines.js";
import { whenShown } from "./poll.js";
import { Removal } from "./removal.js";

/** Waits until it is no longer shown, or a create right afterwards would find its name taken. */
async function remove<Own, Raw>(machines: Machines<Own, Raw>, raw: Raw, removal: Removal<Raw>): Promise<void> {
  const { cloud } = machines;
  const machine = machines.toMachine(raw);
  const { id, phase, location = removal.location } = machine;
  if (phase === "gone") return;
  await cloud.remove(raw, removal);
  if (cloud.removeConfirms) return;
  const gone = (now: Raw | undefined): boolean =>
    now === undefined || cloud.read(now).phase === "gone" || !machines.isSame(now, machine);
  const onTimeout = () =>
    new CloudError("not-destroyed", `${cloud.title} agreed, but ${cloud.noun} ${id} is still there.`);
  const options = { ...machines.waiting(removal.request.signal), onTimeout };
  await machines.poll(location).until(`${cloud.noun} ${id} to go`, id, gone, options);
}

/** Removes the machines that a launch made after it had been given up for lost and sent again. */
export async function removeDuplicates<Own, Raw>(
  machines: Machines<Own, Raw>,
  { journal, signal }: Pick<CreateRequest, "journal" | "signal">,
  { id, location }: MachineRef,
): Promise<void> {
  for (const pending of entries(journal, `${machines.cloud.noun}-request`)) {
    for (const raw of await machines.withToken(pending.id, location, signal)) {
      if (machines.cloud.read(raw).id === id) continue;
      const removal = new Removal<Raw>({ rollback: true, journal, signal }, location, 0);
      await remove(machines, raw, Object.assign(removal, { id: machines.cloud.read(raw).id, found: raw }));
    }
    await forget(journal, pending);
  }
}

/** Sets `removal.id` and `removal.found`. It waits for the cloud to catch up only after a recent or unanswered launch. */
async function identify<Own, Raw>(machines: Machines<Own, Raw>, removal: Removal<Raw>): Promise<void> {
  const { cloud, patience } = machines;
  const { request, location } = removal;
  const { machine, machineId, token = machine?.labels.token, journal, signal } = request;
  if (machine && machineId && machine.id !== machineId) {
    const message = `${machine.name} is ${cloud.noun} ${machine.id}, but the record is of ${machineId}. Neither was touched.`;
    throw new CloudError("not-destroyed", message);
  }
  const [known] = entries(journal, cloud.noun);
  removal.id = machine?.id ?? machineId ?? known?.id;
  if (removal.id) {
    const lagMs = machine || machineId ? 0 : removal.lagLeft(known);
    const raw = await machines.find({ id: removal.id, location }, signal, lagMs);
    if (raw !== undefined && machines.isSame(raw, machine ?? { labels: { token } })) removal.found = raw;
  } else if (token) {
    const [pending] = entries(journal, `${cloud.noun}-request`);
    const first = async () => (await madeByLaunch(machines, token, { ...pending?.data, location }, signal))[0];
    removal.found = await whenShown(first, pending ? patience.consistencyMs : 0, signal);
    if (removal.found !== undefined) removal.id = cloud.read(removal.found).id;
  }
}

async function removeMachine<Own, Raw>(machines: Machines<Own, Raw>, removal: Removal<Raw>): Promise<void> {
  const { cloud } = machines;
  const { request, location } = removal;
  await identify(machines, removal);
  const { id, found } = removal;
  if (request.machine || request.token) {
    if (found !== undefined) await remove(machines, found, removal);
    if (id && !request.machineId) await removeDuplicates(machines, request, { id, location });
  } else if (found !== undefined && cloud.read(found).phase !== "gone") {
    const message = `${cloud.read(found).name} was taken to be gone, but ${cloud.noun} ${id} exists. Nothing was removed.`;
    throw new CloudError("not-destroyed", message, { fix: "Run the command again." });
  }
}

export async function destroy<Own, Raw>(machines: Machines<Own, Raw>, request: DestroyRequest): Promise<Destroyed> {
  const { cloud, patience } = machines;
  const { machine, keepMachine, journal } = request;
  const noted = journal.resources.find(({ data }) => data?.location)?.data?.location;
  const removal = new Removal<Raw>(request, machine?.location ?? noted ?? request.location, patience.consistencyMs);

  const keys = cloud.loginKeys;
  if (keys) {
    for (const entry of entries(journal, keys.kind)) {
      const lagMs = request.rollback ? patience.consistencyMs : 0;
      await removal.attempt(`${entry.kind} ${entry.id}`, [], () => removeLoginKey(keys, entry, request, lagMs));
    }
  }
  if (keepMachine) removal.id = machine?.id ?? request.machineId;
  else await removeMachine(machines, removal);
  await cloud.cleanUp?.(removal);

  const { output, leftBehind, kept } = removal;
  // While something is left, a later try needs the machine's id to tell what served it.
  if (!keepMachine && leftBehind.length === 0)
    await forget(journal, ...entries(journal, cloud.noun, `${cloud.noun}-request`));
  return kept.length > 0 ? { output, leftBehind, kept } : { output, leftBehind };
}
