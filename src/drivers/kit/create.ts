import type { Mapping } from "../../common/data.js";
import { sentence } from "../../common/errors.js";
import { seconds } from "../../common/wait.js";
import type { CreateRequest, Machine } from "../driver.js";
import { removeDuplicates } from "./destroy.js";
import { CloudError } from "./errors.js";
import { launchOnce } from "./launch.js";
import { needsLogin } from "./login.js";
import { removeLoginKeys } from "./login-key.js";
import type { MachineRef, Machines } from "./machines.js";

/** Says what is still missing, to complete "the machine still ...". */
type Lacks<Raw> = (raw: Raw) => string | undefined;

const NO_ADDRESS = "has no address";

/** Waits until nothing is lacking. It fails at once if the machine goes, fails, or is off when it should run. */
async function waitUntil<Own, Raw>(
  machines: Machines<Own, Raw>,
  { spec, signal }: CreateRequest<Own>,
  { id, location }: MachineRef,
  lacks: Lacks<Raw>,
): Promise<Raw> {
  const { cloud } = machines;
  const subject = `${cloud.noun} ${id}`;
  const options = machines.waiting(signal, spec.settings);
  const started = performance.now();
  const isOff = (raw: Raw): boolean =>
    cloud.read(raw).phase === "stopped" && !cloud.busy?.(raw) && cloud.goal?.(spec) !== "exists";
  let shown = false;
  let lacking: string | undefined = `is not shown by ${cloud.title}`;

  function test(raw: Raw | undefined): { raw: Raw } | "suspect" | false {
    if (raw === undefined) return (shown || performance.now() - started > machines.patience.consistencyMs) && "suspect";
    shown = true;
    machines.refuseGone(raw);
    const failure = cloud.failure?.(raw)?.replace(/\.$/, "");
    if (failure) throw new CloudError("machine-failed", `${cloud.title} failed to start ${subject}: ${failure}.`);
    lacking = lacks(raw);
    return isOff(raw) ? "suspect" : !lacking && { raw };
  }

  function onTimeout(): Error {
    const fix = (lacking?.startsWith(NO_ADDRESS) && cloud.noAddressFix) || "wait_for_ip_timeout sets the limit.";
    return new CloudError("timeout", `After ${seconds(options.timeoutMs)}, ${subject} still ${lacking}.`, { fix });
  }

  for (;;) {
    const timeoutMs = options.timeoutMs - (performance.now() - started);
    const verdict = await machines.poll(location).until(subject, id, test, { ...options, timeoutMs, onTimeout });
    if (verdict !== "suspect") return verdict.raw;
    // A poll may go by a listing, which can be out of date or miss a machine.
    const raw = await cloud.get(id, location, signal);
    if (raw === undefined) throw new CloudError("machine-gone", `${cloud.title} took ${subject} away before it ran.`);
    const confirmed = test(raw);
    if (confirmed === "suspect") {
      const message = `${sentence(subject)} is ${cloud.read(raw).summary.state}.`;
      throw new CloudError("machine-stopped", message, { fix: "Start it with -a start." });
    }
    if (confirmed) return raw;
    if (timeoutMs <= 0) throw onTimeout();
  }
}

async function adopt<Own, Raw>(
  machines: Machines<Own, Raw>,
  request: CreateRequest<Own>,
  at: MachineRef,
): Promise<void> {
  const { cloud } = machines;
  const raw = await machines.find(at, request.signal);
  if (raw === undefined) throw new CloudError("not-in-cloud", `${cloud.title} has no ${cloud.noun} ${at.id}.`);
  machines.refuseGone(raw);
  await cloud.adopt?.(raw, request);
}

export async function create<Own, Raw>(machines: Machines<Own, Raw>, request: CreateRequest<Own>): Promise<Machine> {
  const { cloud } = machines;
  const { spec, journal, signal } = request;
  const adopted = cloud.adopts?.(spec);
  const at = { id: adopted ?? (await launchOnce(machines, request)), location: machines.locationOf(spec.settings) };
  if (adopted) await adopt(machines, request, at);
  await cloud.setUp?.(at.id, request);

  const goal = cloud.goal?.(spec) ?? "address";
  const conditions: Lacks<Raw>[] = [];
  const lacks: Lacks<Raw> = (raw) => conditions.map((condition) => condition(raw)).find(Boolean);
  conditions.push((raw) => {
    const { phase, summary } = cloud.read(raw);
    return phase === "running" || (goal === "exists" && phase === "stopped") ? undefined : `is ${summary.state}`;
  });
  let raw = await waitUntil(machines, request, at, lacks);
  if (cloud.loginKeys?.copiedAtLaunch) await removeLoginKeys(cloud.loginKeys, journal, signal);
  await cloud.attach?.(raw, { ...request, waitUntil: (condition) => conditions.push(condition) });

  const labels = { ...request.labels, id: at.id };
  const stored = cloud.read(raw).labels;

  if (stored.token !== labels.token || stored.id !== labels.id) await cloud.setLabels?.(raw, labels, signal);
  conditions.push((now) => {
    const machine = machines.toMachine(now);
    if (machine.labels.token !== labels.token) return "does not show its tags";
    if (goal !== "address") return undefined;
    if (!needsLogin(spec)) return machine.publicIps.length + machine.privateIps.length > 0 ? undefined : NO_ADDRESS;
    const { ssh_interface } = spec.settings as Mapping;
    return machines.loginAddress(machine, spec)
      ? undefined
      : NO_ADDRESS + (ssh_interface ? ` in ${ssh_interface}` : "");
  });
  if (lacks(raw)) raw = await waitUntil(machines, request, at, lacks);

  await removeDuplicates(machines, request, at);
  const machine = machines.toMachine(raw);
  return cloud.finish ? { ...machine, details: await cloud.finish(raw, request) } : machine;
}
