import type { Config } from "../config/config.js";
import { FileJobs } from "./file-jobs.js";
import { FileStore } from "./file-store.js";
import type { Jobs, Store } from "./store.js";

export type StoreConfig = Pick<Config, "opts" | "positionOf"> & {
  run: Pick<Config["run"], "state_dir" | "state_store">;
};

/** Connects to nothing and creates nothing until it is used. */
export async function openStore(config: StoreConfig): Promise<Store> {
  return new FileStore(config.run.state_dir);
}

export async function openJobs(config: StoreConfig): Promise<Jobs> {
  return new FileJobs(config.run.state_dir);
}
