// A private build of the product, whole or with one safeguard taken out.
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { CHECKOUT } from "../lab/servers.mjs";

/** Each edit is a file, text that it holds exactly once, and what takes that text's place. */
export const MUTATIONS = {
  verification: [["deploy/verify.ts", 'if (level === "none") return level;', "if (level) return level;"]],
  undo: [["fleet/machine/runner.ts", "const remains = await undo(run)", "const remains = []"]],
  lock: [["fleet/run/run.ts", ".tryLock(name, ", ".tryLock(name + this.#job.jid, "]],
  // Every record is then ours, and a machine that is not listed is gone.
  identity: [
    ["fleet/identity.ts", "const ours = records.filter(isOurs);", "const ours = records;"],
    ["fleet/identity.ts", "if (record.account === account) return undefined;", "if (record) return undefined;"],
    ["fleet/identity.ts", "if (isOfProject(workspace, record)) return {};", "if (record) return {};"],
  ],
  token: [["drivers/kit/launch.ts", "await machines.withToken(token, location, signal);", "[];"]],
};

/** What the run borrows from the sandbox, to set up its own hosts and masters. */
const PARTS = `export { bootstrapScript, sandboxBootstrap } from "./src/drivers/sandbox/bootstrap.js";
export { installCommands } from "./src/drivers/sandbox/installation.js";
export { powerOff } from "./src/drivers/sandbox/place.js";`;

function mutate(folder, [file, text, replacement]) {
  const path = join(folder, "src", file);
  const pieces = readFileSync(path, "utf8").split(text);
  if (pieces.length !== 2) throw new Error(`src/${file} no longer holds this just once: ${text}`);
  writeFileSync(path, pieces.join(replacement));
}

/** Gives the build's folder. It is inside the checkout, which is all that the hosts can see. */
export async function buildProduct(without) {
  mkdirSync(join(CHECKOUT, "node_modules/.cache"), { recursive: true });
  const folder = mkdtempSync(join(CHECKOUT, "node_modules/.cache", "chaos-"));
  try {
    for (const path of ["src", "scripts", "package.json", "tsconfig.json"])
      cpSync(join(CHECKOUT, path), join(folder, path), { recursive: true });
    for (const edit of MUTATIONS[without] ?? []) mutate(folder, edit);
    await (await import(pathToFileURL(join(folder, "scripts/bundle.mjs")))).bundle();
    const output = { outfile: join(folder, "parts.mjs"), bundle: true, platform: "node", format: "esm" };
    await build({ stdin: { contents: PARTS, resolveDir: folder }, packages: "external", ...output });
    return folder;
  } catch (error) {
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
}
