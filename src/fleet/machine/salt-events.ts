import { setMaxListeners } from "node:events";
import { isMapping, type Mapping } from "../../common/data.js";
import { messageOf } from "../../common/errors.js";
import { isSecretName, MASK, maskDeep } from "../../common/secrets.js";
import type { MachineSpec } from "../../config/config.js";
import type { Master } from "../../master/master.js";
import type { Workspace } from "../workspace.js";
import type { Target } from "./target.js";

export type Announce = (suffix: string, label: string, data?: Mapping, name?: string) => void;

/** Beyond what is masked everywhere: a cloud's `key`, PEM keys, and user data. */
const PRIVATE_FIELD = /pass(word|wd|phrase)|secret|token|^key$|_pem$|^user_?data$/i;
const FILTERED = ["creating", "requesting", "deploying", "created"];

/** The settings that `deploying` carries. Free-form ones, such as `minion`, `grains` and `script_env`, may hold anything. */
const SAFE_SETTINGS = [
  ...["name", "host", "profile", "provider", "driver", "image", "size", "location"],
  ...["ssh_username", "ssh_port", "ssh_interface", "sudo", "tty", "tmp_dir", "keep_tmp"],
  ...["script", "salt_version", "deploy", "make_master", "make_minion", "make_syndic", "verify"],
];

/** Masters that could not be told, and are not tried again. */
const unreachable = new WeakSet<Master>();

function hideByName(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(hideByName);
  if (!isMapping(value)) return value;
  const isSecret = (key: string): boolean => value[key] != null && (isSecretName(key) || PRIVATE_FIELD.test(key));
  return Object.fromEntries(Object.keys(value).map((key) => [key, isSecret(key) ? MASK : hideByName(value[key])]));
}

/** Events are read by many, so a field that merely looks like a secret is hidden too. */
function withoutSecrets(data: Mapping): Mapping {
  return maskDeep(hideByName(data) as Mapping);
}

/** What `--show-deploy-args` shows. */
export function deployArguments({ name, written }: MachineSpec, host: string): Mapping {
  return withoutSecrets({ ...written, name, host });
}

function pick(source: Mapping, keys: string[]): Mapping {
  return Object.fromEntries(keys.filter((key) => key in source).map((key) => [key, source[key]]));
}

/** The event's usual fields, as `filter_events` changes them. Those of `deploying` lie under `kwargs`. */
function fieldsOf({ settings, written }: MachineSpec, suffix: string, data: Mapping): Mapping {
  const kwargs = suffix === "deploying" && isMapping(data.kwargs) ? data.kwargs : undefined;
  const usual = kwargs ? pick(kwargs, SAFE_SETTINGS) : data;
  const filter = FILTERED.includes(suffix) ? settings.filter_events?.[suffix] : undefined;
  const chosen = pick({ ...written, ...usual }, filter?.keys ?? []);
  const fields = filter && !filter.use_defaults ? chosen : { ...usual, ...chosen };
  return kwargs ? { kwargs: fields } : fields;
}

/**
 * Fires `salt/cloud/NAME/SUFFIX` without waiting. No event is worth failing a machine for, so a master that cannot be
 * told is a warning if `expected` to run, and otherwise only logged.
 */
export function announcer(
  workspace: Workspace,
  { spec, mapMaster }: Target,
  { masters: own = [], expected = false }: { masters?: Master[]; expected?: boolean } = {},
): Announce {
  const masters = mapMaster ? own : workspace.masters.of(spec);
  // Never aborted: the last events tell of the interrupt.
  const { signal } = new AbortController();
  setMaxListeners(0, signal);
  return (suffix, label, data = {}, name = spec.name) => {
    for (const master of masters.filter((one) => !unreachable.has(one))) {
      const payload = { ...withoutSecrets(fieldsOf(spec, suffix, data)), event: label };
      master.fire(`salt/cloud/${name}/${suffix}`, payload, signal).catch((error) => {
        if (unreachable.has(master)) return;
        unreachable.add(master);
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
