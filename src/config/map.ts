import type { Position, Problem } from "../common/problem.js";
import { nameIn } from "./inheritance.js";
import { pastedCharacters } from "./likely-mistakes.js";
import { LIMITS, pastLimit } from "./limits.js";
import type { Problems } from "./problems.js";
import { respell } from "./salt-cloud-keys.js";
import { machineSettings } from "./settings.js";
import { type Entry, isEmpty, itemsOf, type Node, type Scalar, type Table, table, without } from "./tree.js";

export interface MapEntry {
  key: Scalar;
  name: string;
  overrides: Table;
}

/** The entries under one profile's name. */
export interface MapSection {
  profile: Scalar;
  entries: MapEntry[];
}

const INDENT_FIX =
  "Indent a machine's settings further than its name: under `- web1:`, by four spaces more than the dash.";
/** Settings that take a mapping, and so pass for a machine when they are indented level with one. */
const MAPPINGS = new Set([...Object.keys(machineSettings.shape), "tag", "spot_config", "metadata_options"]);

/** Reads every shape of map. An entry with a fault is left out, and the fault added to `problems`. */
export function readMap(root: Table, problems: Problems): MapSection[] {
  const seen = new Map<string, Scalar>();
  let count = 0;
  return [...root.entries.values()].map(({ key: profile, value }) => {
    const entries: MapEntry[] = [];
    const items = itemsOf(value);
    if (items.length > LIMITS.machines) throw tooManyMachines(items[LIMITS.machines]?.at);
    for (const written of items.flatMap((item) => entriesIn(item, value.kind === "list", problems))) {
      if (++count > LIMITS.machines) throw tooManyMachines(written.key.at);
      const entry = readEntry(written, problems);
      if (entry && isFirst(entry, seen, problems)) entries.push(entry);
    }
    return { profile, entries };
  });
}

export function tooManyMachines(at: Position | undefined): Error {
  return pastLimit(at, LIMITS.machines, "machines in one file", "Split it.");
}

function entriesIn(item: Node, inList: boolean, problems: Problems): Entry[] {
  if (item.kind === "scalar") return [{ key: item, value: table([], item) }];
  if (item.kind === "list") {
    const message = "A list stands where a machine's name should.";
    problems.add({ code: "bad-map-entry", at: item.at, message, fix: "Write each name after a single dash." });
    return [];
  }
  let afterBareName = false;
  return [...item.entries.values()].filter(({ key, value }) => {
    // In a mapping of names, these two are as likely to be machines.
    const mayBeName = !inList && (key.text === "master" || key.text === "gateway");
    if (afterBareName && value.kind === "table" && MAPPINGS.has(key.text) && !mayBeName) {
      const message = `"${key.text}" is indented level with the machine above it, so it would be a machine too.`;
      problems.add({ code: "bad-map-entry", at: key.at, message, fix: INDENT_FIX });
      return false;
    }
    afterBareName ||= isEmpty(value);
    return true;
  });
}

function readEntry({ key, value }: Entry, problems: Problems): MapEntry | undefined {
  if (value.kind !== "table" && !isEmpty(value)) {
    const message = `"${key.text}" stands where a machine's name should, and what follows is no mapping of settings.`;
    problems.add({ code: "bad-map-entry", at: key.at, message, fix: INDENT_FIX });
    return undefined;
  }
  const overrides = value.kind === "table" ? respell(value, problems.warn) : table([], value);
  const name = nameIn(overrides, "name") ?? key;
  const fault = "kind" in name ? (nameFault(key) ?? nameFault(name)) : name;
  if (fault) problems.add(fault);
  return "kind" in name && !fault ? { key, name: name.text, overrides: without(overrides, "name") } : undefined;
}

export function nameFault(name: Scalar): Problem | undefined {
  const { text, at, bare } = name;
  if (text === "")
    return { code: "bad-name", at, message: "A machine has no name here.", fix: "Name it, or remove it." };
  const message = `"${text.slice(0, 80)}" is read as the name of one machine.`;
  const fix = "Give each name its own line and dash, evenly indented, and put a space after each colon and dash.";
  const isRunTogether = bare && /\s|^-|,$|\$\{/.test(text);
  return pastedCharacters(name, text) ?? (isRunTogether ? { code: "bad-name", at, message, fix } : undefined);
}

function isFirst({ key, name }: MapEntry, seen: Map<string, Scalar>, problems: Problems): boolean {
  const repeated = [name, key.text].find((one) => seen.has(one));
  if (repeated === undefined) {
    seen.set(name, key).set(key.text, key);
    return true;
  }
  const message = `The machine "${repeated}" is named twice. It is first named on line ${seen.get(repeated)?.at?.line}.`;
  problems.add({ code: "repeated-machine", at: key.at, message, fix: "Remove or rename one of the two." });
  return false;
}
