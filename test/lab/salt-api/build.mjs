import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buildSync } from "esbuild";
import { CHECKOUT } from "../servers.mjs";

// Inside the checkout, which is all that lab hosts can see.
const FILE = join(CHECKOUT, "node_modules/.cache/saltern-lab/salt-api.mjs");
let isBuilt = false;

/** The file that is to the stand-in's salt-api what dist/sandbox.js is to its other commands. */
export function saltApiProgram() {
  if (isBuilt) return FILE;
  const options = { bundle: true, packages: "external", platform: "node", format: "esm", write: false };
  const [{ text }] = buildSync({ entryPoints: [join(import.meta.dirname, "main.ts")], ...options }).outputFiles;
  mkdirSync(dirname(FILE), { recursive: true });
  // Other test files may be running it.
  writeFileSync(`${FILE}.${process.pid}`, text);
  renameSync(`${FILE}.${process.pid}`, FILE);
  isBuilt = true;
  return FILE;
}

/** The text of a `salt-api` command that runs it. */
export function saltApiLauncher(version = "") {
  const env = version && `export SALTERN_STAND_IN_VERSION=${version}\n`;
  return `#!/bin/sh\n${env}exec "${process.execPath}" "${saltApiProgram()}" salt-api "$@"\n`;
}
