import type { HostAccess, Platform } from "./platform.js";
import { posixPlatform } from "./posix/index.js";

/** Connects to nothing until a method is called. */
export function platformOf(access: HostAccess): Platform {
  return posixPlatform(access);
}
