// `saltern inventory`: the machines and their logins, for salt-ssh, Ansible or ssh.
import { join } from "node:path";
import { isMapping, type Mapping } from "../common/data.js";
import { ConfigError, describeError, SalternError } from "../common/errors.js";
import { isSecretName, mask } from "../common/secrets.js";
import { dumpSaltYaml } from "../config/yaml-writer.js";
import type { OpenSshLogin } from "../ssh/host.js";
import { configWord, optionWords, pathValue, shellWord } from "../ssh/openssh-options.js";
import { readState, writeState } from "../store/disk.js";
import type { Selection } from "./api.js";
import { findByTarget } from "./find/find.js";
import { recall } from "./find/recall.js";
import { Login } from "./machine/login.js";
import { liveMachine, type Target } from "./machine/target.js";
import { saltSettings } from "./plan/changes.js";
import type { Workspace } from "./workspace.js";

export interface InventoryOptions extends Selection {
  format: "roster" | "ansible" | "ssh-config";
}

export interface Inventory {
  /** False if a machine may be missing from it. `errors` says why. */
  ok: boolean;
  /** The file's content. It holds no secret. */
  text: string;
  errors: string[];
}

interface Entry extends OpenSshLogin {
  name: string;
  sudo: boolean;
  /** Such as `profile_web` and `grain_role_db`. */
  groups: string[];
}

/** ssh and Ansible would read a name with any other character as a pattern, a range or a port. */
const PLAIN_NAME = /^(?!-)[\p{L}\p{N}_.@+-]+$/u;

/** The first key has a field of its own in a roster and for Ansible, and the others go with the options. */
function optionsOf({ keyFiles, options }: Entry, ownKeys: number): Entry["options"] {
  return [...keyFiles.slice(ownKeys).map((file): [string, string] => ["IdentityFile", pathValue(file)]), ...options];
}

function byName(entries: Entry[], describe: (entry: Entry) => Mapping): Mapping {
  return Object.fromEntries(entries.map((entry) => [entry.name, describe(entry)]));
}

function roster(entries: Entry[]): string {
  return dumpSaltYaml(
    byName(entries, (entry) => {
      const { host, port, username: user, keyFiles, sudo } = entry;
      // salt-ssh joins these into a command line as they are, and splits that as a shell would.
      const ssh_options = optionsOf(entry, 0).map(([name, value]) => shellWord(`${name}=${value}`));
      const priv =
        keyFiles[0] !== undefined && shellWord(keyFiles[0]) === keyFiles[0] ? keyFiles[0] : "agent-forwarding";
      return { host, port, user, ...(keyFiles.length > 0 && { priv }), sudo, ssh_options };
    }),
  );
}

function ansible(entries: Entry[]): string {
  const hosts = byName(entries, (entry) => ({
    ansible_host: entry.host,
    ansible_port: entry.port,
    ansible_user: entry.username,
    ...(entry.keyFiles.length > 0 && { ansible_ssh_private_key_file: entry.keyFiles[0] }),
    ansible_ssh_common_args: optionWords(optionsOf(entry, 1)),
  }));
  const members = new Map<string, Entry[]>();
  for (const entry of entries) {
    for (const group of entry.groups) members.set(group, members.get(group)?.concat(entry) ?? [entry]);
  }
  const children = [...members].map(([group, all]) => [group, { hosts: byName(all, () => ({})) }]);
  return dumpSaltYaml({ all: { hosts, children: Object.fromEntries(children) } });
}

function sshConfig(entries: Entry[]): string {
  const block = (entry: Entry): string => {
    const { name, host, port, username } = entry;
    const place = [`HostName ${pathValue(host)}`, `Port ${port}`, `User ${configWord(username)}`];
    const lines = [...place, ...optionsOf(entry, 0).map((option) => option.join(" "))];
    return `Host ${name}\n${lines.map((line) => `  ${line}\n`).join("")}`;
  };
  return entries.map(block).join("\n");
}

const FORMATS = { roster, ansible, "ssh-config": sshConfig };

/** A name for each value of each grain, less those that hold a secret. */
function grainGroups(value: unknown, path: string[]): string[] {
  if (value === null || value === undefined || path.slice(1).some(isSecretName)) return [];
  if (Array.isArray(value)) return value.flatMap((item) => grainGroups(item, path));
  if (isMapping(value)) return Object.entries(value).flatMap(([key, item]) => grainGroups(item, [...path, key]));
  const group = [...path, value].join("_");
  return mask(group) === group ? [group] : [];
}

function groupsOf({ spec, record, machine }: Target): string[] {
  const profile = record?.profile ?? machine?.labels.profile;
  const groups = [...(profile ? [`profile_${profile}`] : []), ...grainGroups(saltSettings(spec).grains, ["grain"])];
  return [...new Set(groups.map((group) => group.replace(/\W/g, "_")))];
}

/** Why another tool cannot log in to it now, where that is no fault. */
function absence(target: Target): string | undefined {
  if (target.cloud.existingHosts) return undefined;
  const phase = liveMachine(target)?.phase;
  return phase === "running" ? undefined : phase ? `it is ${phase}` : "it does not exist";
}

async function entryOf(workspace: Workspace, target: Target, knownHostsFile: string): Promise<Entry> {
  const { name, cloud, record, machine, spec } = target;
  const login = await new Login(workspace, target).forOpenSsh(knownHostsFile, workspace.signal);
  const addresses = [name, ...(machine?.publicIps ?? []), ...(machine?.privateIps ?? [])];
  // A host that salt-cloud saltified is known only by its minion, and its profile may since name another host.
  if (cloud.existingHosts && !record && machine && !addresses.includes(login.host)) {
    const fix = "Name its map or roster.";
    throw new SalternError("unidentified", `Nothing shows that its minion runs on ${login.host}.`, { fix });
  }
  if (!PLAIN_NAME.test(name)) throw new SalternError("bad-name", "Other tools would take its name for a pattern.");
  const values = [login.host, login.username, ...login.keyFiles, ...login.options.flat()];
  if (values.some((value) => mask(value) !== value || /[\r\n]/.test(value))) {
    throw new SalternError("secret-login", "Its address or its login holds a secret or a line break.");
  }
  return { ...login, name, sudo: spec.settings.sudo ?? login.username !== "root", groups: groupsOf(target) };
}

/** The lines of machines that are not in this inventory stay, for the inventories that were made before it. */
async function writeKnownHosts(file: string, lines: string[]): Promise<void> {
  if (lines.length === 0) return;
  const hostOf = (line: string): string => line.split(" ", 1)[0] ?? "";
  const hosts = new Set(lines.map(hostOf));
  const others = (readState(file) ?? "").split("\n").filter((line) => line !== "" && !hosts.has(hostOf(line)));
  await writeState(file, `${[...others, ...new Set(lines)].join("\n")}\n`);
}

export async function inventory(workspace: Workspace, options: InventoryOptions): Promise<Inventory> {
  if (!Object.hasOwn(FORMATS, options.format)) {
    const fix = `Choose from ${Object.keys(FORMATS).join(", ")}.`;
    throw new ConfigError({ code: "bad-usage", message: `There is no inventory format "${options.format}".`, fix });
  }
  const knownHostsFile = join(workspace.config.run.state_dir, "known_hosts");
  const { found, errors } = await findByTarget(workspace, options);
  const entries = new Map<string, Entry>();
  const taken = new Set<string>();
  for (const one of found.toSorted((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }))) {
    const { name } = one;
    const target = await recall(workspace, one);
    const reason = absence(target);
    if (reason) {
      workspace.report({ type: "warning", problem: { code: "left-out", message: `${name} is left out: ${reason}.` } });
    } else if (taken.has(name)) {
      entries.delete(name);
      errors.push(`${name} is left out: more than one machine has that name. --provider chooses one.`);
    } else {
      taken.add(name);
      try {
        entries.set(name, await entryOf(workspace, target, knownHostsFile));
      } catch (error) {
        if (!(error instanceof SalternError) || workspace.signal.aborted) throw error;
        errors.push(`${name} is left out. ${describeError(error)}`);
      }
    }
  }
  const all = [...entries.values()];
  await writeKnownHosts(
    knownHostsFile,
    all.flatMap(({ knownHosts }) => knownHosts),
  );
  return { ok: errors.length === 0, text: FORMATS[options.format](all), errors: errors.map(mask) };
}
