// The three ways to reach a lab master.
import { afterAll } from "vitest";
import { machineSettings } from "../../src/config/settings.js";
import { openMaster } from "../../src/master/open.js";

export const FORMS = ["local", "api"];
export const signal = new AbortController().signal;
export const within = (seconds) => ({ timeoutMs: seconds * 1000, signal });

const opened = [];
afterAll(() => Promise.all(opened.map((master) => master.close())));

/** The master that a `master_access` value names, with what it reports as `events`. */
export function open(access, context = {}) {
  const events = [];
  const report = (event) => events.push(event);
  const checked = machineSettings.parse({ master_access: access }).master_access;
  const master = openMaster(checked, { masterFile: "/nowhere/master", opts: {}, report, ...context });
  opened.push(master);
  return Object.assign(master, { events });
}

export async function reach(form, lab) {
  return open(form === "api" ? { api: lab.api } : lab.access);
}
