#!/usr/bin/env node
import { loadScript } from "./commands/code-cache.js";
import { VERSION } from "./common/version.js";

const args = process.argv.slice(2);

// Nothing more is imported up here: start-up time is mostly the time to load code.
if (args.length === 1 && args[0] === "--version") {
  process.getBuiltinModule("node:fs").writeSync(1, `saltern ${VERSION}\n`);
} else {
  const { exports, keep } = loadScript<typeof import("./commands/main.js")>(`${import.meta.dirname}/command.js`);
  await exports.main(args, keep);
}
