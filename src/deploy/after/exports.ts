import { SalternError } from "../../common/errors.js";
import type { MachineSpec } from "../../config/config.js";
import type { HostContext } from "../context.js";
import type { Progress } from "./plan.js";
import { type Step, stepsOf } from "./plan.js";
import { runStep, type Values } from "./step.js";

/** Secret values live only here, as long as a run's reading of the machine: `written`, which copies of a spec share. */
const secrets = new WeakMap<object, Map<string, Promise<string>>>();

function secretsOf(spec: MachineSpec): Map<string, Promise<string>> {
  const known = secrets.get(spec.written) ?? new Map();
  secrets.set(spec.written, known);
  return known;
}

export function holdSecret(spec: MachineSpec, name: string, value: string): void {
  secretsOf(spec).set(name, Promise.resolve(value));
}

/** What these finished steps export. A secret that this run has not seen is asked for by running its step again. */
export async function valuesOf(
  target: HostContext,
  progress: Progress,
  steps: Step[],
  imports: Values,
): Promise<Values> {
  const values: Values = {};
  const known = secretsOf(target.spec);
  for (const step of steps) {
    if (!step.export) continue;
    const { name, secret } = step.export;
    if (secret && !known.has(name)) {
      known.set(name, runStep(target, step, { ...imports, ...values }, { name: step.name, outcome: "not-run" }));
    }
    const value = secret ? await known.get(name) : progress.exports[name];
    if (typeof value !== "string") {
      throw new SalternError("export-missing", `${target.spec.name} has not exported ${name} yet.`, {
        fix: `Include ${target.spec.name} in the run, so that its step "${step.name}" runs.`,
      });
    }
    values[name] = value;
  }
  return values;
}

/** A finished machine's values, for those that require it. Give `imports` if a secret's step may need its own. */
export async function exportsOf(
  target: HostContext & { imports?(): Promise<Values> },
  progress: Progress,
): Promise<Values> {
  const steps = stepsOf(target.spec);
  const mustAsk = steps.some((step) => step.export?.secret && !secretsOf(target.spec).has(step.export.name));
  return valuesOf(target, progress, steps, (mustAsk && (await target.imports?.())) || {});
}
