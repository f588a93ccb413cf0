import { existsSync } from "node:fs";
import { describeError } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import type { Config, Sourced } from "../config/config.js";
import type { Master } from "../master/master.js";
import { openMaster } from "../master/open.js";
import type { Connector } from "../ssh/host.js";

/** A machine that is the master of others. */
export interface MapMaster {
  master: Master;
  /** The `minion` settings that reach it. */
  minion(): { master: string; master_port?: unknown; publish_port?: unknown };
}

export function hasMasterAccess({ settings }: Sourced): boolean {
  return [settings.master_access].flat().some((access) => access !== "none");
}

/** One handle for each master, shared by all of its machines. */
export class Masters {
  /** The masters that run on machines of ours, by `alias:driver/name`. */
  readonly ofMaps = new Map<string, Promise<MapMaster>>();
  readonly #config: Config;
  readonly #connector: Connector;
  readonly #report: Reporter;
  readonly #open = new Map<string, Master>();

  constructor(config: Config, connector: Connector, report: Reporter) {
    this.#config = config;
    this.#connector = connector;
    this.#report = report;
  }

  /** The masters that `master_access` names. Connects to none of them. */
  of({ settings }: Sourced): Master[] {
    const { masterFile, opts } = this.#config;
    const masters = [settings.master_access].flat().flatMap((access) => {
      if (access === "none") return [];
      const key = JSON.stringify(access);
      const master =
        this.#open.get(key) ??
        openMaster(access, { masterFile, opts, connector: this.#connector, report: this.#report });
      this.#open.set(key, master);
      return master;
    });
    return [...new Set(masters)];
  }

  /** True if nothing says that there is a master: `master_access` is left at `local`, and none is set up here. */
  isUnconfigured(spec: Sourced): boolean {
    const { masterFile, opts } = this.#config;
    const byDefault = spec.settings.master_access === "local" && spec.layerOf("master_access") === undefined;
    return byDefault && !opts.pki_dir && ![masterFile, `${masterFile}.d`].some(existsSync);
  }

  /** Ends the sessions of removed keys on every master but the machines that are `gone`. Gives what failed. */
  async endSessions(gone: string[]): Promise<string[]> {
    // An interrupted run does this too.
    const { signal } = new AbortController();
    const kept = [...this.ofMaps].filter(([key]) => !gone.some((name) => key.endsWith(`/${name}`)));
    const made = (await Promise.allSettled(kept.map(([, found]) => found))).flatMap((found) =>
      found.status === "fulfilled" ? found.value.master : [],
    );
    const ended = await Promise.allSettled([...this.#open.values(), ...made].map((one) => one.endSessions(signal)));
    return ended.flatMap((outcome) => (outcome.status === "rejected" ? describeError(outcome.reason) : []));
  }

  async close(): Promise<void> {
    const ofMaps = (await Promise.allSettled(this.ofMaps.values())).flatMap((found) =>
      found.status === "fulfilled" ? found.value.master : [],
    );
    await Promise.all([...this.#open.values(), ...ofMaps].map((master) => master.close()));
  }
}
