import type { Mapping } from "../common/data.js";
import type { Problem } from "../common/problem.js";
import type { LoadOptions } from "./config.js";
import { suggestion } from "./problems.js";
import { registerLikelySecret } from "./secret-names.js";
import { fromData, mapScalars, type Node, type Scalar, type Table, textAt } from "./tree.js";

const PREFIX = "sdb://";

type Outcome = { value: unknown } | Omit<Problem, "at">;

/** Looks up `sdb://PROFILE/KEY` values, each once. A failed lookup is an error only where the value is read. */
export class Sdb {
  readonly #options: Table;
  readonly #loading: Pick<LoadOptions, "offline" | "signal">;
  readonly #fetched = new Map<string, unknown>();

  /** `options` is the main configuration over the master's, where the profiles are. */
  constructor(options: Table, loading: Pick<LoadOptions, "offline" | "signal">) {
    this.#options = options;
    this.#loading = loading;
  }

  /** Asks etcd for what `nodes` need from it, so that `fill` has it. `opts` holds etcd's profiles. */
  async fetch(nodes: Iterable<Node>, opts: Mapping): Promise<void> {
    if (this.#loading.offline) return;
    const wanted = new Set<string>();
    for (const node of nodes) {
      mapScalars(node, (value) => {
        if (value.text.startsWith(PREFIX) && !this.#fetched.has(value.text)) wanted.add(value.text);
        return value;
      });
    }
    for (const address of wanted) {
      const [profile, key] = split(address);
      if (!key || textAt(this.#options, profile, "driver") !== "etcd") continue;
      const { readSdbValue } = await import("../etcd/sdb.js");
      this.#fetched.set(address, await readSdbValue(profile, opts, key, this.#loading.signal));
    }
  }

  /** `layer` with its addresses replaced. One in etcd that was not fetched is left pending. */
  fill(layer: Table): Table {
    return mapScalars(layer, (value) => (value.text.startsWith(PREFIX) ? this.#valueFor(value) : value)) as Table;
  }

  /** The environment variables that the addresses in `nodes` stand for. */
  variablesIn(nodes: Node[]): string[] {
    const names: string[] = [];
    for (const node of nodes) {
      mapScalars(node, (value) => {
        const [profile, key] = value.text.startsWith(PREFIX) ? split(value.text) : [];
        if (profile && key && textAt(this.#options, profile, "driver") === "env") names.push(key);
        return value;
      });
    }
    return names;
  }

  #valueFor(address: Scalar): Node {
    const outcome = this.#lookUp(address.text);
    if (!outcome) return { ...address, sdb: "pending" };
    if (!("value" in outcome)) return { ...address, sdb: { ...outcome, at: address.at } };
    return mapScalars(fromData(outcome.value, address), (value) => {
      registerLikelySecret(value.text);
      return { ...value, sdb: "fetched" };
    });
  }

  #lookUp(address: string): Outcome | undefined {
    const [profile, key] = split(address);
    const driver = textAt(this.#options, profile, "driver");
    const failure = (code: string, why: string, fix: string): Outcome => ({ code, message: `${address} ${why}.`, fix });
    if (!key) return failure("bad-sdb-address", "names no key", "Write sdb://PROFILE/KEY.");
    if (driver === undefined) {
      const known = [...this.#options.entries.keys()].filter((name) => textAt(this.#options, name, "driver"));
      const fix = suggestion(profile, known, `add \`${profile}: {driver: env}\` to the main file`);
      return failure("unknown-sdb-profile", `uses the sdb profile "${profile}", which is not defined`, fix);
    }
    if (driver === "env") {
      if (Object.hasOwn(process.env, key)) return { value: process.env[key] };
      return failure("missing-sdb-value", `has no value: the environment variable ${key} is not set`, "Export it.");
    }
    if (driver !== "etcd") {
      return failure(
        "unsupported-sdb-driver",
        `needs the sdb driver "${driver}", which saltern lacks`,
        "Use env or etcd.",
      );
    }
    if (!this.#fetched.has(address)) return undefined;
    const value = this.#fetched.get(address);
    if (value !== undefined) return { value };
    const slash = key.startsWith("/") ? "" : ` For the key /${key}, write two slashes after the profile.`;
    const fix = `Set it with saltern etcd set.${slash}`;
    return failure("missing-sdb-value", `has no value: etcd has no key "${key}"`, fix);
  }
}

function split(address: string): [profile: string, key: string] {
  const [profile = "", ...key] = address.slice(PREFIX.length).split("/");
  return [profile, key.join("/")];
}
