#!/usr/bin/env node
import { VERSION } from "./common/version.js";

const args = process.argv.slice(2);

// Nothing else is imported up here: start-up time is mostly the time to load code.
if (args.length === 1 && args[0] === "--version") {
  process.getBuiltinModule("node:fs").writeSync(1, `saltern ${VERSION}\n`);
} else {
  // Node has a compile cache from 22.1 on.
  (process.getBuiltinModule("node:module") as { enableCompileCache?(): unknown }).enableCompileCache?.();
  const { main } = await import("./commands/main.js");
  await main(args);
}
