import type { Config } from "../config/config.js";
import { FileJobs } from "./file-jobs.js";
import { FileStore } from "./file-store.js";
import type { Jobs, Store } from "./store.js";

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
  const local = new FileJobs(config.run.state_dir);
  if (!Object.keys(config.opts).some((key) => key.startsWith("etcd"))) return local;
  const settings = (await import("../etcd/profile.js")).readReturnerSettings(config);
  if (!settings) return local;
  const [{ ReturnedJobs }, { Returner }] = await Promise.all([import("./returned-jobs.js"), import("./returner.js")]);
  return new ReturnedJobs(local, new Returner(settings));
}
