import type { Config } from "../config/config.js";
import { FileStore } from "./file-store.js";
import { Jobs } from "./jobs.js";
import type { Store } from "./store.js";

export type StoreConfig = Pick<Config, "opts" | "positionOf"> & {
  run: Pick<Config["run"], "state_dir" | "state_store">;
};

/** Connects to nothing and creates nothing until it is used. A faulty etcd profile is a `ConfigError`. */
export async function openStore(config: StoreConfig): Promise<Store> {
  const { state_dir, state_store } = config.run;
  if (!state_store) return new FileStore(state_dir);
  const profile = (await import("../etcd/profile.js")).readProfile(config, state_store, "state_store");
  return new (await import("./etcd-store.js")).EtcdStore(profile);
}

export async function openJobs(config: StoreConfig): Promise<Jobs> {
  const mentionsEtcd = Object.keys(config.opts).some((key) => key.startsWith("etcd"));
  const settings = mentionsEtcd ? (await import("../etcd/profile.js")).readReturnerSettings(config) : undefined;
  return new Jobs(config.run.state_dir, settings && new (await import("./returner.js")).Returner(settings));
}
