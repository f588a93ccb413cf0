import { setMaxListeners } from "node:events";
import type { Config } from "../config/config.js";
import { loadConfig } from "../config/load.js";
import { BUILT_IN, findDriver } from "../drivers/registry.js";
import type { Cancellable, OpenOptions, Saltern } from "./api.js";
import { safeReporter } from "./reporting.js";
import type { Workspace } from "./workspace.js";

/** Reads nothing until it is first used. Each operation loads only its own code, and closes all that it opened. */
export async function openSaltern({ configDir, overrides, additions, reporter }: OpenOptions = {}): Promise<Saltern> {
  const report = safeReporter(reporter);
  const running = new Map<Workspace, Promise<unknown>>();
  const load = (signal = new AbortController().signal, offline = false): Promise<Config> =>
    loadConfig({
      configDir,
      overrides,
      additions,
      findDriver,
      builtInDrivers: BUILT_IN,
      offline,
      signal,
      warn: (problem) => report({ type: "warning", problem }),
    });

  async function within<T>(
    { signal: outer }: Cancellable,
    work: (workspace: Workspace) => Promise<T>,
    offline = false,
  ): Promise<T> {
    const signal = AbortSignal.any(outer ? [outer] : []);
    setMaxListeners(0, signal);
    const [config, { Workspace }] = await Promise.all([load(signal, offline), import("./workspace.js")]);
    const workspace = new Workspace(config, report, signal);
    const done = work(workspace).finally(() => workspace.close());
    running.set(workspace, done);
    return done.finally(() => running.delete(workspace));
  }

  const listings = () => import("./listings.js");
  return {
    explain: (selection) =>
      within(selection, async (ws) => (await import("./plan/offline.js")).explain(ws, selection), true),
    create: (options) => within(options, async (ws) => (await import("./create.js")).create(ws, options)),
    bootstrap: (options) => within(options, async (ws) => (await import("./create.js")).bootstrap(ws, options)),
    destroy: (options) => within(options, async (ws) => (await import("./destroy/destroy.js")).destroy(ws, options)),
    reap: (options = {}) => within(options, async (ws) => (await import("./destroy/reap.js")).reap(ws, options)),
    upgrade: (options) =>
      within(options, async (ws) => (await import("./maintain/upgrade.js")).upgradeMinions(ws, options)),
    rotateKey: (options) =>
      within(options, async (ws) => (await import("./maintain/rotate-key.js")).rotateKeys(ws, options)),
    replace: (options) => within(options, async (ws) => (await import("./maintain/replace.js")).replace(ws, options)),
    forget: (options) => within(options, async (ws) => (await import("./forget.js")).forget(ws, options)),
    query: (options = {}) => within(options, async (ws) => (await import("./query.js")).query(ws, options)),
    action: (options) => within(options, async (ws) => (await import("./action/action.js")).action(ws, options)),
    verify: (options = {}) => within(options, async (ws) => (await import("./verify.js")).verify(ws, options)),
    call: (options) => within(options, async (ws) => (await import("./call.js")).call(ws, options)),
    status: (options = {}) => within(options, async (ws) => (await import("./status.js")).status(ws, options)),
    ssh: (options) => within(options, async (ws) => (await import("./ssh.js")).ssh(ws, options)),
    inventory: (options) => within(options, async (ws) => (await import("./inventory.js")).inventory(ws, options)),
    callFunction: (options) => within(options, async (ws) => (await listings()).callFunction(ws, options)),
    catalog: (options) => within(options, async (ws) => (await listings()).catalog(ws, options)),
    listProviders: async () => (await listings()).listProviders(await load(undefined, true)),
    listProfiles: async (provider) => (await listings()).listProfiles(await load(undefined, true), provider),
    updateBootstrap: (options = {}) =>
      within(options, async (ws) => (await import("./update-bootstrap.js")).updateBootstrap(ws)),
    jobs: (options = {}) => within(options, async (ws) => (await import("./jobs.js")).listJobs(ws, options)),
    job: (jid, options = {}) => within(options, async (ws) => (await import("./jobs.js")).readJob(ws, jid, options)),
    gc: (options = {}) => within(options, async (ws) => (await import("./jobs.js")).gc(ws, options)),
    inFlight: () => [...running.keys()].flatMap((workspace) => [...workspace.inFlight].map((describe) => describe())),
    async close() {
      await Promise.allSettled(running.values());
    },
  };
}
