import { basename, delimiter, isAbsolute } from "node:path";
import { readIfPresent } from "../../common/files.js";
import type { Problem } from "../../common/problem.js";
import type { MachineSpec } from "../../config/config.js";
import { findProgram } from "./installation.js";
import type { SandboxSettings } from "./settings.js";

type Spec = MachineSpec<SandboxSettings>;

async function usesRealBootstrap({ settings: { script, deploy } }: Spec): Promise<boolean> {
  if (!deploy) return false;
  if (/^bootstrap-salt(\.sh)?$/.test(basename(script))) return true;
  return isAbsolute(script) && /^__ScriptName="bootstrap-salt/m.test((await readIfPresent(script)) ?? "");
}

/** What stops the sandbox from starting anything at all. */
export function setupProblems({ provider }: Spec, stateDir: string): Problem[] {
  const problems: Problem[] = [];
  const missing = ["salt-master", "salt-minion", "salt"].filter((name) => !findProgram(name));
  if (provider.settings.salt === "real" && missing.length > 0) {
    problems.push({
      code: "salt-not-found",
      at: provider.positionOf("salt"),
      message: `salt: real needs ${missing.join(", ")} on PATH.`,
      fix: "Install Salt, or remove this line to use the stand-in.",
    });
  }
  if (stateDir.includes(delimiter)) {
    problems.push({
      code: "bad-state-dir",
      message: `The sandbox cannot use ${stateDir}: a folder on PATH cannot have "${delimiter}" in its name.`,
      fix: "Set another state_dir.",
    });
  }
  return problems;
}

export async function machineProblems(spec: Spec): Promise<Problem[]> {
  const problems: Problem[] = [];
  if (await usesRealBootstrap(spec)) {
    problems.push({
      code: "real-bootstrap-in-sandbox",
      at: spec.positionOf("script"),
      message: "The sandbox refuses the real bootstrap-salt, which would install Salt on this machine.",
      fix: "Remove `script` to use the sandbox's own, or call `sandbox-bootstrap` from yours.",
    });
  }
  for (const key of ["salt", "master_config"] as const) {
    if (JSON.stringify(spec.settings[key]) === JSON.stringify(spec.provider.settings[key])) continue;
    problems.push({
      code: "provider-only-setting",
      at: spec.positionOf(key),
      message: `A sandbox's machines share one master, so ${key} cannot differ between them.`,
      fix: `Set ${key} in the provider.`,
    });
  }
  return problems;
}
