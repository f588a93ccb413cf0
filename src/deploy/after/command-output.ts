import { SalternError, sentence } from "../../common/errors.js";
import { tailOf } from "../../common/lines.js";
import type { RunResult } from "../../ssh/host.js";
import type { HostContext } from "../context.js";
import { outputOf } from "../output.js";

/** Shows output that was held back. */
export function show(target: HostContext, text: string): void {
  const lines = outputOf(target);
  lines.write(text);
  lines.end();
}

export function commandFailed(subject: string, { code, stdout, stderr }: RunResult): SalternError {
  return new SalternError("command-failed", `${sentence(subject)} ended with exit code ${code}.`, {
    output: tailOf(`${stdout}\n${stderr}`),
  });
}
