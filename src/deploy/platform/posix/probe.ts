// Reads the answer of `probe-script.ts`.
import { isMapping, type Mapping } from "../../../common/data.js";
import { messageOf, SalternError } from "../../../common/errors.js";
import { sameKey } from "../../../common/salt-keys.js";
import { parseSaltYaml } from "../../../config/salt-yaml.js";
import { sh } from "../../../ssh/quote.js";
import { withDomain } from "../../intent.js";
import { DAEMONS, type Daemon, layoutOf } from "../../layout.js";
import type { ConfigFile, HostState, MinionProcess, ProbeOptions } from "../host-state.js";
import type { HostAccess } from "../platform.js";
import { MARK, minionProcessScript, probeScript } from "./probe-script.js";
import { mustRun, run } from "./shell.js";

interface Part {
  name: string;
  /** The rest of its first line. */
  about: string;
  text: string;
}

class Answer {
  readonly #parts: Part[];

  constructor(output: string) {
    this.#parts = output
      .split(`\n${MARK} `)
      .slice(1)
      .map((part) => {
        const [, name = "", about = "", text = ""] = /^(\S+) ?(.*)\n?([\s\S]*)$/.exec(part) ?? [];
        return { name, about, text };
      });
    if (this.text("end") === undefined)
      throw new SalternError("host-command-failed", "The host's report of Salt was cut off.");
  }

  all(wanted: string): Part[] {
    return this.#parts.filter(({ name }) => name === wanted);
  }

  about(wanted: string): string[] {
    return this.all(wanted).map(({ about }) => about);
  }

  text(wanted: string): string | undefined {
    return this.all(wanted)[0]?.text;
  }

  words(wanted: string): string[] {
    return this.text(wanted)?.match(/\S+/g) ?? [];
  }
}

function configFile({ about: path, text }: Part): ConfigFile {
  try {
    const settings = parseSaltYaml(text, path);
    return { path, text, settings: isMapping(settings) ? settings : {} };
  } catch (error) {
    return { path, text, settings: {}, fault: messageOf(error) };
  }
}

/** From the output of `ip addr` or of any `ifconfig`. */
function addressesIn(text = ""): string[] {
  const all = [...text.matchAll(/\binet6? (?:addr: ?)?([\da-f]*[.:][\da-f.:]+)/gi)].map(([, address = ""]) => address);
  return [...new Set(all.filter((address) => !/^(127\.|169\.254\.|::1$|fe80:)/i.test(address)))];
}

function processesIn(answer: Answer): Pick<HostState, "pids" | "servicePid"> {
  return {
    pids: Object.fromEntries(answer.all("pid").map(({ about, text }) => [about, Number(text)])),
    servicePid: Number(answer.about("service-pid")[0]) || undefined,
  };
}

function brokenPackagesIn(answer: Answer): HostState["brokenPackages"] {
  const [names, noted] = [answer.words("broken-packages"), answer.words("broken-by-us")];
  if (names.length === 0) return undefined;
  // A run that was killed has left the note, but no names in it.
  const allNoted = noted.length === 0 || names.every((name) => noted.includes(name));
  return { names, ours: answer.text("broken-by-us") !== undefined && allNoted };
}

export async function probe(access: HostAccess, options: ProbeOptions = {}): Promise<HostState> {
  const script = probeScript(layoutOf(access.spec), options, access.spec.settings.make_master);
  const answer = new Answer(await mustRun(access, "looking at Salt's files", script));
  const files = answer.all("config").map(configFile);
  const config: Mapping = Object.assign({}, ...files.map(({ settings }) => settings));
  const id = config.id ?? (answer.text("cached-id")?.trim() || undefined);
  const [stored, derived] = [answer.text("public"), answer.text("private")];
  const paired = stored !== undefined && derived !== undefined && (derived.trim() === "" || sameKey(stored, derived));
  const daemons = (name: string): Daemon[] => DAEMONS.filter((daemon) => answer.about(name).includes(daemon));
  return {
    has: new Set(answer.about("has")),
    saltVersion: /^(?:salt-\w+ )?(\d+(?:\.\d+)*)/m.exec(answer.text("version") ?? "")?.[1],
    addresses: addressesIn(answer.text("addresses")),
    machineId: answer.about("machine-id")[0] || undefined,
    files,
    config,
    grains: answer.text("grains"),
    id: id === undefined ? undefined : withDomain(String(id), config.append_domain),
    hasPrivateKey: derived !== undefined,
    publicKey: paired ? stored : undefined,
    ...processesIn(answer),
    ports: [
      ...answer.words("hex-ports").map((word) => Number.parseInt(word, 16)),
      ...answer.words("ports").map(Number),
    ],
    logSize: Number(answer.text("log-size") ?? 0),
    log: answer.text("log"),
    services: daemons("service"),
    disabled: daemons("disabled"),
    journal: answer.text("journal"),
    busy: answer.about("busy")[0],
    brokenPackages: brokenPackagesIn(answer),
  };
}

export async function minionProcess(access: HostAccess): Promise<MinionProcess> {
  const output = await mustRun(access, "looking for the minion", minionProcessScript(layoutOf(access.spec)));
  const { pids, servicePid } = processesIn(new Answer(output));
  return { pid: pids.minion, servicePid };
}

export async function logTail(access: HostAccess, daemon: Daemon): Promise<string> {
  return (await run(access, `reading the ${daemon}'s log`, sh`tail -n 20 ${layoutOf(access.spec).logFile(daemon)}`))
    .stdout;
}
