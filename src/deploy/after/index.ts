export { callOnHost } from "./call.js";
export { checkFollowUps } from "./check.js";
export { exportsOf } from "./exports.js";
export { hasWorkLeft } from "./plan.js";
export { rootsConfig } from "./roots.js";
export { FOLLOW_UP_RESULTS, runFollowUps } from "./run.js";
export { FUNCTION_NAME } from "./salt-words.js";
