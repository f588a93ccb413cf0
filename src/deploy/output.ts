import { OutputLines } from "../common/lines.js";
import type { HostContext } from "./context.js";

/** Reports what is written to it as the machine's output, and copies the last lines to `last`. */
export function outputOf({ spec, report }: Pick<HostContext, "spec" | "report">, last?: OutputLines): OutputLines {
  return new OutputLines((lines) => {
    last?.write(`${lines.join("\n")}\n`);
    report({ type: "output", machine: spec.name, lines, display: spec.settings.display_ssh_output });
  });
}
