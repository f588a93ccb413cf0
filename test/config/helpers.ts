import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { ConfigError } from "../../src/common/errors.js";
import { formatProblem } from "../../src/common/problem.js";
import { loadConfig } from "../../src/config/load.js";
import { BUILT_IN, findDriver } from "../../src/drivers/registry.js";

export const METAL = { "cloud.providers": "metal:\n  driver: saltify\n" };
export const RACK = { ...METAL, "cloud.profiles": "rack:\n  provider: metal\n" };

export function writeFiles(dir, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
  return dir;
}

export function folderOf(files = {}) {
  const dir = mkdtempSync(join(tmpdir(), "saltern-config-"));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  return writeFiles(dir, files);
}

/** Loads a folder, or a new one that holds `files`. Warnings are as printed, less the folder. */
export async function open(files, options = {}) {
  const dir = typeof files === "string" ? files : folderOf(files);
  const warnings = [];
  const warn = (problem) => warnings.push(formatProblem(problem).replaceAll(`${dir}/`, ""));
  const config = await loadConfig({
    configDir: dir,
    findDriver,
    builtInDrivers: BUILT_IN,
    warn,
    signal: new AbortController().signal,
    ...options,
  });
  return { dir, config, warnings };
}

/** One machine of the profile `rack`. */
export async function machineOf(files, options = {}) {
  const opened = await open(files, options);
  const [machine] = await opened.config.fromProfile("rack", ["web1"]);
  return { ...opened, machine, settings: machine.settings, explained: opened.config.explain(machine) };
}

/** A saltify machine whose profile has these lines, from line 3 on. */
export function machineWith(lines, files = {}) {
  return machineOf({
    ...METAL,
    ...files,
    "cloud.profiles": `rack:\n  provider: metal\n${lines.replace(/^/gm, "  ")}\n`,
  });
}

export async function mapOf(text, files = RACK) {
  const opened = await open({ ...files, map: text });
  const machines = await opened.config.fromMap(join(opened.dir, "map"));
  return { ...opened, machines, names: machines.map(({ name }) => name) };
}

export async function rosterOf(text, files = RACK, profile = undefined) {
  const opened = await open({ ...files, roster: text });
  return { ...opened, machines: await opened.config.fromRoster(join(opened.dir, "roster"), profile) };
}

/** The problems that `work` is refused for, as printed. Each must offer a fix. */
export async function refusal(work) {
  const error = await work.then(
    () => new Error("It was accepted."),
    (thrown) => thrown,
  );
  if (!(error instanceof ConfigError) || error.problems.some(({ fix }) => !fix)) throw error;
  return error.message.replace(/\/\S*saltern-config-\w+\//g, "");
}
