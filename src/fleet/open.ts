import { setMaxListeners } from "node:events";
import type { Config } from "../config/config.js";
import { loadConfig } from "../config/load.js";
import { BUILT_IN, findDriver } from "../drivers/registry.js";
import { action } from "./action/action.js";
import type { Cancellable, OpenOptions, Saltern } from "./api.js";
import { call } from "./call.js";
import { bootstrap, create } from "./create.js";
import { destroy } from "./destroy/destroy.js";
import { reap } from "./destroy/reap.js";
import { forget } from "./forget.js";
import { inventory } from "./inventory.js";
import { gc, listJobs, readJob } from "./jobs.js";
import { callFunction, catalog, listProfiles, listProviders } from "./listings.js";
import { replace } from "./maintain/replace.js";
import { rotateKeys } from "./maintain/rotate-key.js";
import { upgradeMinions } from "./maintain/upgrade.js";
import { explain } from "./plan/offline.js";
import { query } from "./query.js";
import { safeReporter } from "./reporting.js";
import { ssh } from "./ssh.js";
import { status } from "./status.js";
import { updateBootstrap } from "./update-bootstrap.js";
import { verify } from "./verify.js";
import { Workspace } from "./workspace.js";

/** Reads nothing until it is first used. Each operation closes all that it opened. */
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
    const workspace = new Workspace(await load(signal, offline), report, signal);
    const done = work(workspace).finally(() => workspace.close());
    running.set(workspace, done);
    return done.finally(() => running.delete(workspace));
  }

  return {
    explain: (selection) => within(selection, (ws) => explain(ws, selection), true),
    create: (options) => within(options, (ws) => create(ws, options)),
    bootstrap: (options) => within(options, (ws) => bootstrap(ws, options)),
    destroy: (options) => within(options, (ws) => destroy(ws, options)),
    reap: (options = {}) => within(options, (ws) => reap(ws, options)),
    upgrade: (options) => within(options, (ws) => upgradeMinions(ws, options)),
    rotateKey: (options) => within(options, (ws) => rotateKeys(ws, options)),
    replace: (options) => within(options, (ws) => replace(ws, options)),
    forget: (options) => within(options, (ws) => forget(ws, options)),
    query: (options = {}) => within(options, (ws) => query(ws, options)),
    action: (options) => within(options, (ws) => action(ws, options)),
    verify: (options = {}) => within(options, (ws) => verify(ws, options)),
    call: (options) => within(options, (ws) => call(ws, options)),
    status: (options = {}) => within(options, (ws) => status(ws, options)),
    ssh: (options) => within(options, (ws) => ssh(ws, options)),
    inventory: (options) => within(options, (ws) => inventory(ws, options)),
    callFunction: (options) => within(options, (ws) => callFunction(ws, options)),
    catalog: (options) => within(options, (ws) => catalog(ws, options)),
    listProviders: async () => listProviders(await load(undefined, true)),
    listProfiles: async (provider) => listProfiles(await load(undefined, true), provider),
    updateBootstrap: (options = {}) => within(options, (ws) => updateBootstrap(ws)),
    jobs: (options = {}) => within(options, (ws) => listJobs(ws, options)),
    job: (jid, options = {}) => within(options, (ws) => readJob(ws, jid, options)),
    gc: (options = {}) => within(options, (ws) => gc(ws, options)),
    inFlight: () => [...running.keys()].flatMap((workspace) => [...workspace.inFlight].map((describe) => describe())),
    async close() {
      await Promise.allSettled(running.values());
    },
  };
}
