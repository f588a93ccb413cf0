// What tests import. Hosts and folders made here are removed when the test file ends.
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll } from "vitest";
import { capture } from "./capture.mjs";
import { startHost as startBareHost } from "./host.mjs";
import { CHECKOUT } from "./servers.mjs";

export { capture, succeed } from "./capture.mjs";
export { loginKey } from "./host.mjs";
export { describeWith, has, testWith } from "./needs.js";
export { BRIDGE_ADDRESS, reserveAddress, reserveSubnet } from "./network.mjs";
export { CHECKOUT };

export const CLI = join(CHECKOUT, "dist/cli.js");

export type LabHost = Awaited<ReturnType<typeof startBareHost>>;

const hosts: ReturnType<typeof startBareHost>[] = [];
const folders: string[] = [];

afterAll(async () => {
  const starts = await Promise.allSettled(hosts);
  await Promise.all(starts.map((start) => start.status === "fulfilled" && start.value.stop()));
  for (const folder of folders) rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});

export function startHost(options = {}) {
  const host = startBareHost(options);
  hosts.push(host);
  return host;
}

type Tree = Record<string, string | Uint8Array | { content: string | Uint8Array; mode: number }>;

/** Writes `{"relative/path": content}` under `root`, and gives `root`. */
export function writeTree(root: string, tree: Tree): string {
  for (const [path, file] of Object.entries(tree)) {
    const { content, mode } = typeof file === "object" && "mode" in file ? file : { content: file, mode: 0o644 };
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content, { mode });
  }
  return root;
}

export function tempDir(tree: Tree = {}): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "t-")));
  folders.push(folder);
  return writeTree(folder, tree);
}

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

let home: string | undefined;

/** Runs the built command, with a home folder of the test file's own. `env` is laid over the test's environment. */
export function runCli(args: string[], { env = {}, ...options } = {}) {
  home ??= tempDir();
  const own = { HOME: home, XDG_STATE_HOME: join(home, "state"), XDG_CACHE_HOME: join(home, "cache") };
  const unset = { GITHUB_ACTIONS: undefined, GITHUB_STEP_SUMMARY: undefined, SALTERN_STATE_DIR: undefined };
  const fullEnv = { ...process.env, ...own, ...unset, ...env };
  return capture(process.execPath, [CLI, ...args], { cwd: home, ...options, env: fullEnv });
}
