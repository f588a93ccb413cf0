// Loaded before the command. The kernel's count of the peak misses nothing, as sampling would.
const { readFileSync, writeFileSync } = require("node:fs");

process.on("exit", () => {
  const [, kibibytes] = /VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"));
  writeFileSync("peak-bytes", String(kibibytes * 1024));
});
