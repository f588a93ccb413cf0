export { ConfigError, SalternError } from "./common/errors.js";
export type * from "./fleet/api.js";
