import { isIP } from "node:net";
import { ConfigError } from "../../common/errors.js";
import { nearest } from "../../common/nearest.js";
import type { Problem } from "../../common/problem.js";
import type { MachineSpec, Sourced } from "../../config/config.js";
import { userdataSize } from "./check.js";

const MOST_LISTED = 8;

/** A setting's name, or the way to one inside another, such as `["devices", "disk", "Hard disk 1"]`. */
export type SettingPath = string | string[];

export function didYouMean(wanted: string, names: string[]): string | undefined {
  const near = nearest(wanted, names);
  return near && `Did you mean "${near}"?`;
}

/** What to say about a name that is not among `names`: the nearest, or else what there is, and then `more`. */
export function adviceOn(wanted: string, names: string[], more?: string): string {
  const known = [...new Set(names)];
  if (known.length === 0) return more ?? "These credentials see none.";
  const some = `${known.slice(0, MOST_LISTED).join(", ")}${known.length > MOST_LISTED ? ", ..." : "."}`;
  return didYouMean(wanted, known) ?? `Choose one of ${some}${more ? ` ${more}` : ""}`;
}

type Source = Pick<Sourced, "positionOf">;

/** For a fault after which there is nothing more to check. */
export function settingError(source: Source, at: SettingPath, message: string, fix: string, code = "bad-setting") {
  return new ConfigError({ code, at: source.positionOf(...[at].flat()), message, fix });
}

/** Gathers the faults of one machine's or provider's settings, each with the place where it was written. */
export class Findings {
  readonly problems: Problem[] = [];
  readonly #source: Source;

  constructor(source: Source) {
    this.#source = source;
  }

  add(setting: SettingPath, code: string, message: string, fix?: string): undefined {
    this.problems.push({ code, at: this.#source.positionOf(...[setting].flat()), message, fix });
  }

  bad(setting: SettingPath, message: string, fix: string): undefined {
    this.add(setting, "bad-setting", message, fix);
  }

  missing(setting: SettingPath, message: string, fix: string): undefined {
    this.add(setting, "missing-setting", message, fix);
  }

  /** Only a warning: the machine can be made, and this setting will not do what it seems to. */
  ignored(setting: SettingPath, message: string, fix: string): undefined {
    this.add(setting, "ignored-key", message, fix);
  }

  /** It names something that exists, and that cannot be used for this machine. */
  unavailable(setting: SettingPath, message: string, fix = "Choose another."): undefined {
    this.add(setting, "unavailable", message, fix);
  }

  /** The one thing that has this name. Its first name is the one to show. Otherwise a fault is added. */
  named<Thing>(
    setting: SettingPath,
    noun: string,
    wanted: string,
    things: readonly Thing[],
    namesOf: (thing: Thing) => string[],
  ): Thing | undefined {
    const matches = things.filter((thing) => namesOf(thing).includes(wanted));
    if (matches.length === 1) return matches[0];
    if (matches.length > 1) {
      const fix = `Write one of ${matches.map((thing) => namesOf(thing).at(-1)).join(", ")}.`;
      return this.add(setting, "ambiguous-name", `More than one ${noun} is called "${wanted}".`, fix);
    }
    const names = things.flatMap((thing) => namesOf(thing).slice(0, 1));
    return this.add(setting, "not-in-cloud", `There is no ${noun} "${wanted}".`, adviceOn(wanted, names));
  }

  /** Each must be an IP address, or a range such as `10.0.0.0/8`. */
  addresses(setting: SettingPath, written: string[]): void {
    for (const one of written) {
      const [, address = "", bits = "0"] = /^([^/]*)(?:\/(\d+))?$/.exec(one) ?? [];
      if (isIP(address) && Number(bits) <= (isIP(address) === 4 ? 32 : 128)) continue;
      this.bad(setting, `"${one}" is not an IP address or range.`, "Correct it.");
    }
  }

  async userdataFits(spec: MachineSpec, title: string, mostBytes: number): Promise<void> {
    const { setting, bytes } = await userdataSize(spec);
    const message = `The user data has ${bytes} bytes, and ${title} takes ${mostBytes}.`;
    if (bytes > mostBytes) this.add(setting, "userdata-too-large", message, "Shorten it.");
  }

  /** What `work` gives, or `undefined` if it throws a `ConfigError`, whose faults are then added. */
  caught<T>(work: Promise<T>): Promise<T | undefined> {
    return work.catch((error): undefined => {
      if (!(error instanceof ConfigError)) throw error;
      this.problems.push(...error.problems);
    });
  }

  throwIfAny(): void {
    if (this.problems.length > 0) throw new ConfigError(this.problems);
  }
}
