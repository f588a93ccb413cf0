import { posix } from "node:path";
import type { Reporter } from "../common/events.js";
import type { Host } from "../ssh/host.js";
import { DirectMaster } from "./direct/direct-master.js";
import { remoteMachine } from "./direct/remote-machine.js";
import type { Master } from "./master.js";

export interface OnHostOptions {
  /** Stands inside a sentence: "the master at salt1". */
  label: string;
  configDir: string;
  /** The address that `connect` dials, if the caller knows it. */
  address?: string;
  report: Reporter;
}

/** The master on a host that we can log in to. `connect` is called when first needed, and `close` closes its host. */
export function masterOnHost(
  connect: (signal: AbortSignal) => Promise<Host>,
  { label, configDir, address, report }: OnHostOptions,
): Master {
  const machine = remoteMachine(connect, address ?? label, address);
  return new DirectMaster({ label, machine, configFile: posix.join(configDir, "master"), report });
}
