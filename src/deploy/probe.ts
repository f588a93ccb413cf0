import type { HostState, ProbeOptions } from "./platform/host-state.js";
import { platformOf } from "./platform/index.js";
import type { HostAccess } from "./platform/platform.js";

export type { HostState };

/** What the host shows of Salt now. Changes nothing, and no private key leaves the host. */
export function probe(access: HostAccess, options?: ProbeOptions): Promise<HostState> {
  return platformOf(access).probe(options);
}
