import { isMapping, type Mapping } from "../../common/data.js";
import { messageOf } from "../../common/errors.js";
import { MASK, maskDeep } from "../../common/secrets.js";
import type { MachineSpec } from "../../config/config.js";
import type { Master } from "../../master/master.js";
import type { Workspace } from "../workspace.js";
import type { Subject } from "./subject.js";

export type Announce = (suffix: string, label: string, data?: Mapping, name?: string) => void;

const SECRET_NAME = /pass(word|wd|phrase)|secret|token|^key$|priv_key|_pem$|^userdata$|^user_?data$/i;
const FILTERED = ["creating", "requesting", "created"];

/** Masters that could not be told, and are not tried again. */
const deaf = new WeakSet<Master>();

/** Reactors are read by many, so a setting that merely looks like a secret is hidden too. */
function withoutSecrets(data: Mapping): Mapping {
  const entries = Object.entries(data).map(([key, value]) => {
    if (isMapping(value)) return [key, withoutSecrets(value)];
    return [key, SECRET_NAME.test(key) && value !== null && value !== undefined ? MASK : value];
  });
  return maskDeep(Object.fromEntries(entries));
}

export function deployArguments({ name, written }: MachineSpec, host: string): Mapping {
  return withoutSecrets({ ...written, name, host });
}

function filtered({ settings, written }: MachineSpec, suffix: string, data: Mapping): Mapping {
  const filter = FILTERED.includes(suffix) ? settings.filter_events?.[suffix] : undefined;
  if (!filter) return data;
  const source = { ...written, ...data };
  const chosen = Object.fromEntries(filter.keys.filter((key) => key in source).map((key) => [key, source[key]]));
  return filter.use_defaults ? { ...data, ...chosen } : chosen;
}

/**
 * Fires `salt/cloud/NAME/SUFFIX` without waiting. No event is worth failing a machine for, so a master that cannot be
 * told is a warning if `expected` to run, and otherwise only logged.
 */
export function announcer(
  workspace: Workspace,
  { spec, head }: Subject,
  { masters: own = [], expected = false }: { masters?: Master[]; expected?: boolean } = {},
): Announce {
  const masters = head ? own : workspace.masters.of(spec);
  // Never aborted: the last events tell of the interrupt.
  const { signal } = new AbortController();
  return (suffix, label, data = {}, name = spec.name) => {
    for (const master of masters.filter((one) => !deaf.has(one))) {
      const payload = { ...withoutSecrets(filtered(spec, suffix, data)), event: label };
      master.fire(`salt/cloud/${name}/${suffix}`, payload, signal).catch((error) => {
        if (deaf.has(master)) return;
        deaf.add(master);
        const message = `salt/cloud events do not reach ${master.label}. ${messageOf(error)}`;
        if (expected) workspace.report({ type: "warning", problem: { code: "events-not-sent", message } });
        else workspace.report({ type: "log", level: "info", message });
      });
    }
  };
}

/** A driver sees to volumes before the login, and salt-cloud later. Their events wait to be released in its order. */
export function holdingVolumeEvents(fire: Announce): { announce: Announce; release(suffix: string): void } {
  const held: Parameters<Announce>[] = [];
  return {
    announce(...event) {
      const [suffix, , , name] = event;
      if (suffix === "attaching_volumes" || name?.startsWith("block_volume_")) held.push(event);
      else fire(...event);
    },
    release(suffix) {
      for (const event of held) if (event[0] === suffix) fire(...event);
    },
  };
}
