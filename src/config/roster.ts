import type { Mapping } from "../common/data.js";
import type { Problem } from "../common/problem.js";
import { LIMITS } from "./limits.js";
import { type MapEntry, nameFault, tooManyMachines } from "./map.js";
import type { Problems } from "./problems.js";
import { type Entry, isEmpty, itemsOf, type Node, scalar, type Table, table, tableOf } from "./tree.js";
import { unknownKey } from "./value-reader.js";

/** salt-ssh's names, and ours. */
const SETTINGS = new Map([
  ["host", "ssh_host"],
  ["user", "ssh_username"],
  ["passwd", "password"],
  ["port", "ssh_port"],
  ["priv", "key_filename"],
  ["priv_passwd", "key_passphrase"],
  ["sudo", "sudo"],
  ["tty", "tty"],
  ["timeout", "ssh_connect_timeout"],
  ["minion_opts", "minion"],
  ["grains", "grains"],
]);
const ONLY_FOR_SALT_SSH = ["thin_dir", "cmd_umask", "set_path", "ssh_pre_flight_args"];
const HOST_KEY_POLICIES: Mapping = { yes: "strict", no: "off", off: "off", "accept-new": "accept-new" };

/** Each host of a salt-ssh roster, under our names for its settings. `defaults` is the master's `roster_defaults`. */
export function readRoster(root: Table, defaults: Node | undefined, problems: Problems): MapEntry[] {
  if (root.entries.size > LIMITS.machines) throw tooManyMachines(root.at);
  const shared = defaults?.kind === "table" ? [...defaults.entries.values()] : [];
  let afterBareName = false;
  return [...root.entries.values()].flatMap(({ key, value }) => {
    const fault = nameFault(key) ?? shapeFault({ key, value }, afterBareName);
    afterBareName = isEmpty(value);
    if (fault) {
      problems.add(fault);
      return [];
    }
    const own = value.kind === "table" ? value.entries.values() : [{ key: scalar("host", key), value }];
    const written = [...table([...shared, ...own], value).entries.values()].filter((entry) => !isEmpty(entry.value));
    // As in OpenSSH, a host's own user and port beat those among its options.
    written.sort((a, b) => Number(b.key.text === "ssh_options") - Number(a.key.text === "ssh_options"));
    const overrides = table(
      written.flatMap((entry) => translate(entry, problems)),
      value,
    );
    return [{ key, name: key.text, overrides }];
  });
}

function shapeFault({ key: { text, at }, value }: Entry, afterBareName: boolean): Problem | undefined {
  if (afterBareName && SETTINGS.has(text)) {
    const message = `"${text}" is indented level with the host above it, so it would be a host too.`;
    return { code: "bad-roster-entry", at, message, fix: "Indent a host's settings under its name." };
  }
  if (value.kind !== "list") return undefined;
  const message = `The host "${text}" must be an address or a mapping of settings, and is a list.`;
  return { code: "bad-roster-entry", at, message, fix: "Remove the dashes under it." };
}

function translate({ key, value }: Entry, problems: Problems): Entry[] {
  const text = value.kind === "scalar" ? value.text : undefined;
  if (key.text === "priv" && text === "agent-forwarding")
    return entriesOf({ ssh_agent: true, key_filename: null }, value);
  if (key.text === "ssh_options") return itemsOf(value).flatMap((option) => translateOption(option, problems));
  if (key.text === "sudo_user" && text === "root") return [];
  const name = SETTINGS.get(key.text);
  if (name) return [{ key: scalar(name, key), value }];
  if (key.text === "sudo_user") refuse(key, "sudo_user", "Remove it: Salt is installed and run as root.", problems);
  else if (key.text === "ssh_pre_flight") refuse(key, key.text, "Use preflight_cmds in a profile.", problems);
  else if (ONLY_FOR_SALT_SSH.includes(key.text)) ignore(key, key.text, problems);
  else problems.warn(unknownKey(key, key.text, [...SETTINGS.keys(), "ssh_options"]));
  return [];
}

function translateOption(option: Node, problems: Problems): Entry[] {
  const [, name, value = ""] = (option.kind === "scalar" && /^(\w+)[ =]+"?([^"]*)/.exec(option.text)) || [];
  if (name === undefined) {
    const message = "Each of ssh_options must be text such as StrictHostKeyChecking=no.";
    problems.add({ code: "bad-roster-entry", at: option.at, message, fix: "Write it as NAME=VALUE." });
    return [];
  }
  const settings = settingsOfOption(name.toLowerCase(), value);
  if (settings) return entriesOf(settings, option);
  const subject = `The SSH option ${name}`;
  if (/^(?:proxy|hostname)/i.test(name)) refuse(option, subject, "Use host, and ProxyJump with one bastion.", problems);
  else ignore(option, subject, problems);
  return [];
}

function settingsOfOption(name: string, value: string): Mapping | undefined {
  if (name === "stricthostkeychecking") return { host_key_policy: HOST_KEY_POLICIES[value.toLowerCase()] ?? value };
  if (name === "userknownhostsfile") return { known_hosts_file: value };
  if (name === "connecttimeout") return { hard_timeout: value };
  if (name === "identityfile") return { key_filename: value };
  if (name === "user") return { ssh_username: value };
  if (name === "port") return { ssh_port: value };
  const jump = name === "proxyjump" ? /^(?:([^@,]+)@)?([^@,]+)$/.exec(value) : null;
  return jump ? { ssh_gateway: jump[2] === "none" ? null : jump[2], ssh_gateway_username: jump[1] } : undefined;
}

function entriesOf(settings: Mapping, origin: Node): Entry[] {
  return [...tableOf(settings, origin).entries.values()];
}

function refuse({ at }: Node, subject: string, fix: string, problems: Problems): void {
  problems.add({ code: "unsupported-setting", at, message: `${subject} is not supported.`, fix });
}

function ignore({ at }: Node, subject: string, problems: Problems): void {
  problems.warn({ code: "ignored-key", at, message: `${subject} has no effect in saltern.`, fix: "It is ignored." });
}
