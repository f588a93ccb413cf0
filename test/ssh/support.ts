import { setMaxListeners } from "node:events";
import { realpathSync } from "node:fs";
import { afterEach, beforeEach, vi } from "vitest";
import { machineSettings } from "../../src/config/settings.js";
import { createConnector } from "../../src/ssh/connector.js";
import { sh } from "../../src/ssh/quote.js";
import { startHost as startLabHost, tempDir } from "../lab/index.js";
import { OPENSSH_10 } from "../lab/servers.mjs";

export const signal = new AbortController().signal;
setMaxListeners(0, signal);
export const step = { subject: "the test", timeoutMs: 60_000, signal };
export const asRoot = { ...step, root: true };

/** A host whose sshd is conda-forge's OpenSSH 10, which has penalties and no PAM. */
export function startOpenSsh10(options = {}) {
  const wrapper = sh`exec ${realpathSync(OPENSSH_10)} -f /etc/ssh/sshd_config "$@"`;
  const setup = sh`mkdir -p /var/empty; rm /usr/sbin/sshd; printf '#!/bin/sh\n%s\n' ${wrapper} >/usr/sbin/sshd; chmod +x /usr/sbin/sshd`;
  return startLabHost({ ...options, setup: `${setup}\n${options.setup ?? ""}` });
}

/** Set by `SALTERN_TEST_OPENSSH=10`, which runs all of this folder against OpenSSH 10. */
export const ON_OPENSSH_10 = process.env.SALTERN_TEST_OPENSSH === "10";

/** These tests provoke refusals from many runs at one address, which the penalties would count together. */
export const NO_PENALTIES = ON_OPENSSH_10 ? "PerSourcePenalties no\n" : "";

export const startHost = (options = {}) =>
  (ON_OPENSSH_10 ? startOpenSsh10 : startLabHost)({
    ...options,
    sshdConfig: NO_PENALTIES + (options.sshdConfig ?? ""),
  });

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
    notices: () => events.filter(({ type }) => type === "notice").map(({ message }) => message),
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
