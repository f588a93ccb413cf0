export { ConfigError, SalternError } from "./common/errors.js";
export type { Outcome, Reporter, RunEvent } from "./common/events.js";
export type { Position, Problem } from "./common/problem.js";
export type { Explanation, MachineSpec, ProviderSpec } from "./config/config.js";
export type * from "./drivers/driver.js";
export type * from "./fleet/api.js";
export * from "./fleet/etcd.js";
export { openSaltern } from "./fleet/open.js";
export type { Job, JobSummary } from "./store/store.js";
