export { controlScript } from "./platform/posix/services.js";
