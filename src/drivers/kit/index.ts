// `saltern/driver-kit`: the protocol that every cloud shares. The built-in drivers import nothing else of saltern's.
export { isMapping, type Mapping, mergeDeep } from "../../common/data.js";
export { sha256 } from "../../common/digest.js";
export { ConfigError, codeOf, messageOf, SalternError } from "../../common/errors.js";
export type { Reporter } from "../../common/events.js";
export { expandHome, pathSegment } from "../../common/files.js";
export { type HttpReply, type HttpRequest, httpRequest } from "../../common/http.js";
export { nearest } from "../../common/nearest.js";
export type { Position, Problem } from "../../common/problem.js";
export { mask, registerSecret } from "../../common/secrets.js";
export { VERSION } from "../../common/version.js";
export {
  abortable,
  type Deadline,
  seconds,
  sleep,
  type WaitOptions,
  waitFor,
  withDeadline,
} from "../../common/wait.js";
export type { MachineSpec, ProviderSpec } from "../../config/config.js";
export { count, duration, flag, freeForm, localPath, port, secret, text, texts } from "../../config/kinds.js";
export type * from "../driver.js";
export * from "./arguments.js";
export { AskOnce } from "./ask-once.js";
export * from "./check.js";
export * from "./cloud.js";
export { cloudDriver } from "./cloud-driver.js";
export * from "./errors.js";
export * from "./findings.js";
export * from "./intent.js";
export * from "./journal.js";
export { keyToLetIn, publicHalf } from "./key-file.js";
export * from "./labels.js";
export * from "./listing.js";
export * from "./login.js";
export type { MachineRef, Machines } from "./machines.js";
export * from "./pace.js";
export { type FetchMany, SharedPoll, whenShown } from "./poll.js";
export type { Removal } from "./removal.js";
export * from "./rest.js";
export type { Refusal } from "./rest-errors.js";
export * from "./retry.js";
export * from "./settings.js";
