import { setMaxListeners } from "node:events";
import { afterEach, beforeEach, vi } from "vitest";
import { machineSettings } from "../../src/config/settings.js";
import { createConnector } from "../../src/ssh/connector.js";
import { tempDir } from "../lab/index.js";

export const signal = new AbortController().signal;
setMaxListeners(0, signal);
export const step = { subject: "the test", timeoutMs: 60_000, signal };
export const asRoot = { ...step, root: true };

const connectors = [];

beforeEach(() => void vi.stubEnv("HOME", tempDir()));
afterEach(() => {
  for (const connector of connectors.splice(0)) connector.close();
  vi.unstubAllEnvs();
});

/** One run's connector. Give the `memory` of an earlier one for a later run. */
export function newRun(memory = new Map()) {
  const events = [];
  const hostKeys = {
    get: async (identity) => memory.get(identity) ?? [],
    set: async (identity, keys) => void memory.set(identity, keys),
    remove: async (identity) => void memory.delete(identity),
  };
  const connector = createConnector({ hostKeys, report: (event) => events.push(event) });
  connectors.push(connector);
  return {
    connector,
    memory,
    events,
    traced: (kind) => events.map(({ message }) => message).filter((text) => text?.startsWith(`ssh ${kind}:`)),
    check: (settings, target = {}) => connector.check({ settings: machineSettings.parse(settings), ...target }),
    /** Logs in with the lab's key, unless `settings` says otherwise. */
    connect: (lab, settings = {}, target = {}, until = signal) =>
      connector.connect(
        { host: lab.address, settings: machineSettings.parse({ key_filename: lab.keyFile, ...settings }), ...target },
        until,
      ),
  };
}

export const connect = (...args) => newRun().connect(...args);

/** The error that `work` ends with. */
export const failure = (work) =>
  work.then(
    () => Promise.reject(new Error("It did not fail.")),
    (error) => error,
  );

export const whoami = async (host, options = step) => (await (await host).run("id -un", options)).stdout.trim();
