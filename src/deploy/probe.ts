import { isMapping, type Mapping } from "../common/data.js";
import { messageOf, SalternError } from "../common/errors.js";
import { sameKey } from "../common/salt-keys.js";
import { parseSaltYaml } from "../config/salt-yaml.js";
import { sh } from "../ssh/quote.js";
import type { HostContext } from "./context.js";
import { PID_OF } from "./daemons.js";
import { withDomain } from "./intent.js";
import { layoutOf } from "./layout.js";
import { MARK, type ProbeOptions, probeScript } from "./probe-script.js";
import { chore } from "./shell.js";

export interface ConfigFile {
  path: string;
  text: string;
  settings: Mapping;
  /** Why it is not YAML that Salt reads. */
  fault?: string;
}

/** What a host shows of Salt at one moment. */
export interface HostState {
  /** Salt's commands on its PATH, and `files`, `master-key`, `master-config` and `stale-pid`. */
  has: Set<string>;
  /** The minion's configuration files, in the order that Salt reads them. */
  files: ConfigFile[];
  config: Mapping;
  grains?: string;
  /** The id that its files give it. */
  id?: string;
  hasPrivateKey: boolean;
  /** Its public key, unless the private one is missing or is known not to belong to it. */
  publicKey?: string;
  pids: { minion?: number; master?: number; syndic?: number };
  /** The far ports of the minion's open TCP connections. */
  ports: number[];
  logSize: number;
  log?: string;
  /** The daemons that systemd has a unit for, and does not start at boot. */
  disabled: string[];
  /** What systemd last heard of the minion, if its unit has failed. */
  journal?: string;
  /** What must end before packages can be installed. */
  busy?: string;
}

function configFile(path: string, text: string): ConfigFile {
  try {
    const settings = parseSaltYaml(text, path);
    return { path, text, settings: isMapping(settings) ? settings : {} };
  } catch (error) {
    return { path, text, settings: {}, fault: messageOf(error) };
  }
}

function parseState(output: string): HostState {
  const parts = output
    .split(`\n${MARK} `)
    .slice(1)
    .map((part) => {
      const [, name = "", about = "", text = ""] = /^(\S+) ?(.*)\n?([\s\S]*)$/.exec(part) ?? [];
      return { name, about, text };
    });
  const all = (wanted: string) => parts.filter(({ name }) => name === wanted);
  const text = (wanted: string): string | undefined => all(wanted)[0]?.text;
  const numbers = (wanted: string, base: number): number[] =>
    (text(wanted)?.match(/\S+/g) ?? []).map((word) => Number.parseInt(word, base));
  if (text("end") === undefined)
    throw new SalternError("host-command-failed", "The host's report of Salt was cut off.");

  const files = all("config").map(({ about, text }) => configFile(about, text));
  const config: Mapping = Object.assign({}, ...files.map(({ settings }) => settings));
  const id = config.id ?? (text("cached-id")?.trim() || undefined);
  const [stored, derived] = [text("public"), text("private")];
  const paired = stored !== undefined && derived !== undefined && (derived.trim() === "" || sameKey(stored, derived));
  return {
    has: new Set(all("has").map(({ about }) => about)),
    files,
    config,
    grains: text("grains"),
    id: id === undefined ? undefined : withDomain(String(id), config.append_domain),
    hasPrivateKey: derived !== undefined,
    publicKey: paired ? stored : undefined,
    pids: Object.fromEntries(all("pid").map(({ about, text }) => [about.replace("salt-", ""), Number(text)])),
    ports: [...numbers("hex-ports", 16), ...numbers("ports", 10)],
    logSize: Number(text("log-size") ?? 0),
    log: text("log"),
    disabled: all("disabled").map(({ about }) => about),
    journal: text("journal"),
    busy: all("busy")[0]?.about,
  };
}

/** Looks, and changes nothing. No private key leaves the host. */
export async function probe(site: HostContext, options: ProbeOptions = {}): Promise<HostState> {
  return parseState(await chore(site, "looking at Salt's files", probeScript(layoutOf(site.spec), options)));
}

/** The pid of the minion daemon, if it runs. Much lighter than a whole look. */
export async function minionPid(site: HostContext): Promise<number | undefined> {
  const script = `${PID_OF}\n${sh`pid_of salt-minion ${layoutOf(site.spec).pidFile("minion")}; echo "$pid"`}`;
  return Number(await chore(site, "looking for the minion", script)) || undefined;
}
