export type { Driver } from "./drivers/driver.js";
