#!/usr/bin/env node
import module from "node:module";
import { VERSION } from "./common/version.js";

const args = process.argv.slice(2);

if (args.length === 1 && args[0] === "--version") {
  process.stdout.write(`saltern ${VERSION}\n`);
} else {
  // Node 22 and later can keep compiled code. Its default folder is in /tmp, where another user could plant some.
  const { enableCompileCache } = module as { enableCompileCache?(folder: string): unknown };
  const { XDG_CACHE_HOME, HOME } = process.env;
  if (XDG_CACHE_HOME || HOME) enableCompileCache?.(`${XDG_CACHE_HOME || `${HOME}/.cache`}/saltern`);
  await (await import("./commands/main.js")).main(args);
}
