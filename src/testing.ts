// `saltern/testing`: for the authors of drivers. It depends on no test framework.
export type * from "./drivers/driver.js";
export { type BenchOptions, DriverBench, MemoryJournal } from "./testing/bench.js";
export { type ContractCase, type ContractSubject, driverContract } from "./testing/contract.js";
export { type ProfileOptions, subjectFromProfile } from "./testing/profile.js";
