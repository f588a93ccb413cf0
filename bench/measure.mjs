// Running, timing and summing up.
import { mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { build } from "esbuild";
import { capture } from "../test/lab/capture.mjs";
import { CHECKOUT } from "../test/lab/servers.mjs";

export const CLI = join(CHECKOUT, "dist/cli.js");

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

/** A new folder that holds `files`. What is not text is written as JSON, which is YAML too. */
export function folderOf(files = {}) {
  const dir = mkdtempSync(join(tmpdir(), "b-"));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    const text = typeof content === "string" ? content : JSON.stringify(content, null, 1);
    writeFileSync(join(dir, name), text, { mode: name.endsWith(".sh") ? 0o755 : 0o600 });
  }
  return dir;
}

/** Builds a source file of the checkout that the package does not export, and gives the path of the module. */
export async function bundled(source) {
  const outfile = join(folderOf(), "bundle.mjs");
  symlinkSync(join(CHECKOUT, "node_modules"), join(dirname(outfile), "node_modules"));
  const entryPoints = [join(CHECKOUT, source)];
  await build({ entryPoints, outfile, bundle: true, format: "esm", platform: "node", packages: "external" });
  return outfile;
}

/** Gives the wall time of `work` in `seconds`. */
export async function stopwatch(work) {
  const start = performance.now();
  await work();
  return { seconds: (performance.now() - start) / 1000 };
}

/** Runs a program that must succeed. Gives its wall time in `seconds`, and its `stdout`. */
export async function timed(program, args, options) {
  const start = performance.now();
  const { code, signal, stdout, stderr } = await capture(program, args, options);
  const seconds = (performance.now() - start) / 1000;
  if (code === 0) return { seconds, stdout };
  throw new Error(
    `${program} ${args.join(" ")} ended with ${signal ?? code}:\n${stdout.match(/"Error":.*/)?.[0] ?? stdout.slice(-2000)}\n${stderr.slice(-2000)}`,
  );
}

/** One command on a lab host, through OpenSSH. */
export function ssh({ address, keyFile }, command) {
  const options = ["-F", "none", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oBatchMode=yes"];
  // saltern's own key exchange. OpenSSH would choose a post-quantum one, which is much slower.
  return timed("ssh", [...options, "-oKexAlgorithms=curve25519-sha256", "-i", keyFile, `root@${address}`, command]);
}

/** Runs the built command with `dir` as its configuration. Also gives its JSON `result`. */
export async function saltern(dir, args, { node = process.execPath, nodeFlags = [], env: more } = {}) {
  const env = { ...process.env, ...more, SALTERN_STATE_DIR: join(dir, "state") };
  const run = await timed(node, [...nodeFlags, CLI, "-c", dir, "--out=json", ...args], { cwd: dir, env });
  return { ...run, result: JSON.parse(run.stdout) };
}

/** Like `saltern`, and gives the peak resident memory in `megabytes`. */
export async function salternWithMemory(dir, args) {
  const run = await saltern(dir, args, { nodeFlags: ["--require", join(import.meta.dirname, "peak-memory.cjs")] });
  return { ...run, megabytes: Number(readFileSync(join(dir, "peak-bytes"), "utf8")) / 1e6 };
}

/**
 * Lets the contenders take turns, so that a change in the machine's load hits all alike, and gives each one's samples.
 * A contender is a function that gives a sample. Those in `once` are too slow for more than one turn.
 */
export async function interleave(contenders, runs, { warmUp = true, once = [] } = {}) {
  const samples = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  if (warmUp) for (const run of Object.values(contenders)) await run();
  for (let round = 0; round < runs; round++) {
    for (const [name, run] of Object.entries(contenders)) {
      if (round === 0 || !once.includes(name)) samples[name].push(await run());
    }
  }
  return samples;
}

/** A value to three figures, or to the millisecond, with its unit. */
export function amount(value, unit = "s") {
  return `${Number(Number(value.toFixed(3)).toPrecision(3))} ${unit}`;
}

export const secondsOf = (samples) => samples.map(({ seconds }) => seconds);
