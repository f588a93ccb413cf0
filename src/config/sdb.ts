import type { Mapping } from "../common/data.js";
import type { Problem } from "../common/problem.js";
import type { LoadOptions } from "./config.js";
import { suggestion } from "./problems.js";
import { registerLikelySecret } from "./secret-names.js";
import { eachScalar, fromData, mapScalars, type Node, type Scalar, type Table, textAt } from "./tree.js";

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
    for (const { address, profile, key } of this.#addressesIn(nodes, "etcd")) {
      if (this.#fetched.has(address)) continue;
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
    return this.#addressesIn(nodes, "env").map(({ key }) => key);
  }

  #addressesIn(nodes: Iterable<Node>, driver: string): { address: string; profile: string; key: string }[] {
    const addresses = new Set<string>();
    for (const node of nodes) eachScalar(node, ({ text }) => text.startsWith(PREFIX) && addresses.add(text));
    return [...addresses].flatMap((address) => {
      const [profile, key] = split(address);
      return key && textAt(this.#options, profile, "driver") === driver ? { address, profile, key } : [];
    });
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
