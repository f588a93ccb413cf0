// What npm runs on `npm ci`, `npm pack` and an install from git: leaves in dist/ all that is shipped, and no more.
import { execFileSync } from "node:child_process";
import { readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import manifest from "../package.json" with { type: "json" };
import { bundle } from "./bundle.mjs";
import { bundledPackages, notices, sbom } from "./notices.mjs";

const NOTICES = "dist/NOTICES.txt";
const SBOM = "dist/sbom.cdx.json";

function tsc(...args) {
  try {
    return execFileSync(process.execPath, ["node_modules/typescript/bin/tsc", ...args], { encoding: "utf8" });
  } catch (error) {
    console.error(error.stdout || error.message);
    process.exit(1);
  }
}

process.chdir(dirname(import.meta.dirname));
const outputs = await bundle();
const packages = bundledPackages(outputs);
writeFileSync(NOTICES, notices(packages));
writeFileSync(SBOM, sbom(manifest, packages));

// Type errors are for `npm run typecheck` to find.
tsc("--emitDeclarationOnly", "--noCheck");
const entries = Object.values(manifest.exports).flatMap((entry) => entry.types ?? []);
const publicTypes = tsc("--ignoreConfig", "--listFilesOnly", "--module", "nodenext", ...entries).split(/\r?\n/);

const shipped = new Set([NOTICES, SBOM, ...outputs.map(([path]) => path), ...publicTypes].map((path) => resolve(path)));
for (const name of readdirSync("dist", { recursive: true })) {
  const path = resolve("dist", name);
  if (!shipped.has(path) && statSync(path).isFile()) rmSync(path);
}
