import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import xterm from "@xterm/headless";
import { onTestFinished, vi } from "vitest";
import { sh } from "../../src/ssh/quote.js";
import { CLI, runCli, tempDir, writeTree } from "../lab/index.js";

export const until = (check) => vi.waitUntil(check, { timeout: 60_000, interval: 25 });

/** A folder that is the configuration, the working directory and the home of a user of the toy cloud. */
export function toyUser(files = {}) {
  const dir = tempDir();
  const driver = join(import.meta.dirname, "toy-driver.mjs");
  writeTree(dir, {
    // With the default `sock_dir`, events would go to this machine's own master.
    cloud: `state_dir: ${dir}/state\nsock_dir: ${dir}/sockets\n`,
    master: `sock_dir: ${dir}/sockets\n`,
    "cloud.providers": `toys:\n  driver: ${driver}\n  folder: ${dir}\n`,
    "cloud.profiles": "bare:\n  provider: toys\n  deploy: false\n",
    ...files,
  });
  const unset = { NO_COLOR: undefined, GITHUB_ACTIONS: undefined, GITHUB_STEP_SUMMARY: undefined, CI: undefined };
  const own = { ...unset, HOME: dir, SALT_CONFIG_DIR: dir, npm_lifecycle_event: undefined };
  const words = (line) => (Array.isArray(line) ? line : line.split(" "));
  return {
    dir,
    env: { ...process.env, ...own },
    // The default log file is the machine's own.
    run: (line, env = {}) => runCli(["--log-file", "log", ...words(line)], { cwd: dir, env: { ...own, ...env } }),
    read: (name) => readFileSync(join(dir, name), "utf8"),
    machines: () => (existsSync(join(dir, "machines")) ? readdirSync(join(dir, "machines")).sort() : []),
    release: () => writeTree(dir, { release: "" }),
    terminal: (line, env = {}, prefix = []) =>
      inTerminal([...prefix, process.execPath, CLI, "--log-file", "log", ...words(line)], dir, { ...own, ...env }),
  };
}

/** Runs the command in a pseudo-terminal of 80 by 24, and emulates the terminal to see what its user would. */
export function inTerminal(args, cwd, env) {
  const command = sh`stty cols 80 rows 24; exec ${args}`;
  const options = { cwd, env: { ...process.env, TERM: "xterm", SHELL: "/bin/sh", ...env } };
  const child = spawn("script", ["-qefc", command, "/dev/null"], options);
  onTestFinished(() => void child.kill());
  const terminal = new xterm.Terminal({ cols: 80, rows: 24, scrollback: 5000, allowProposedApi: true });
  let raw = "";
  child.stdout.on("data", (bytes) => {
    raw += bytes;
    terminal.write(bytes);
  });
  /** The screen, below all that has scrolled off it. */
  const text = () => {
    const { active } = terminal.buffer;
    const lines = Array.from({ length: active.length }, (_, row) => active.getLine(row).translateToString(true));
    return lines.join("\n").trimEnd();
  };
  const ended = once(child, "close").then(async ([code]) => {
    await new Promise((resolve) => terminal.write("", resolve));
    const { active } = terminal.buffer;
    const rows = Array.from({ length: active.length }, (_, row) => active.getLine(row));
    /** The lines that were too long, and that the terminal itself broke. */
    const overflowed = rows.filter((_, row) => rows[row + 1]?.isWrapped).map((row) => row.translateToString(true));
    return { code, raw, text: text(), overflowed };
  });
  return {
    ended,
    type: (keys) => child.stdin.write(keys),
    shows: (pattern) =>
      until(() => pattern.test(text()) && text()).catch(() =>
        Promise.reject(new Error(`No ${pattern} in:\n${text()}`)),
      ),
  };
}
