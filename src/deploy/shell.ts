export { mustRun as chore } from "./platform/posix/shell.js";
