import type { Position, Problem } from "../common/problem.js";
import { type Definition, define, inherit, nameIn } from "./inheritance.js";
import { suggestion } from "./problems.js";
import type { Provider, Providers } from "./providers.js";
import type { Table } from "./tree.js";

export type Profile = Definition;

/** The profiles as they are defined, each with all that it extends. */
export class Profiles {
  readonly all: Profile[];
  readonly providers: Providers;
  readonly #byName: Map<string, Profile>;
  readonly #dir: string;

  constructor(written: Table, providers: Providers, dir: string) {
    this.providers = providers;
    this.#dir = dir;
    this.all = [...written.entries.values()].map(({ key, value }) => define("Profile", key, value));
    this.#byName = new Map(this.all.map((profile) => [profile.name, profile]));
    inherit(this.all, ({ text, at }, child) => this.find(text, at, `${child.label} extends`));
  }

  /** `user` starts the message if there is no such profile. */
  find(name: string, at: Position | undefined, user: string): Profile | Problem {
    const found = this.#byName.get(name);
    if (found) return found;
    const fix = suggestion(
      name,
      this.#byName.keys(),
      `add that profile to a .conf file in ${this.#dir}/cloud.profiles.d`,
    );
    return { code: "unknown-profile", at, message: `${user} profile "${name}", which is not defined.`, fix };
  }

  /** The provider that a profile or a map's entry names, if it names one. */
  providerOf({ label, settings }: Pick<Profile, "label" | "settings">): Provider | Problem | undefined {
    const name = nameIn(settings, "provider");
    return name && "kind" in name ? this.providers.find(name.text, name.at, `${label} uses`) : name;
  }
}
