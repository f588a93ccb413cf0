// `saltern ssh`: a shell or a command on one machine, by the login that a deploy uses.
import { ConfigError, SalternError } from "../common/errors.js";
import type { Attachment } from "../ssh/host.js";
import type { Selection } from "./api.js";
import { findByTarget } from "./find/find.js";
import { recall } from "./find/recall.js";
import { kindOf } from "./machine/kinds/index.js";
import { withRun } from "./machine/run.js";
import type { Workspace } from "./workspace.js";

export interface SshOptions extends Omit<Selection, "names" | "exclude">, Attachment {
  /** A machine's name, or a short name or glob that matches only one. */
  name: string;
}

export async function ssh(workspace: Workspace, options: SshOptions): Promise<number> {
  const { name } = options;
  const { found, errors } = await findByTarget(workspace, { ...options, names: [name] });
  const [machine, ...others] = found;
  // A provider that could not be asked may have another machine of this name.
  if (errors.length > 0 || !machine) {
    const fix = machine && "--provider leaves the other providers out.";
    throw new SalternError("machine-not-identified", errors.join("\n") || `There is no machine ${name}.`, { fix });
  }
  if (others.length > 0) {
    const all = found.slice(0, 5).map((one) => `${one.name} under ${one.cloud.label}`);
    const message = `"${name}" matches ${found.length} machines: ${all.join(", ")}${found.length > 5 ? ", ..." : "."}`;
    throw new ConfigError({ code: "ambiguous-name", message, fix: "Give one's full name, or its --provider." });
  }
  // A machine is often logged in to because its master is gone.
  const target = { ...(await recall(workspace, machine)), mapMaster: undefined };
  return withRun(workspace, target, {}, async (run) => {
    try {
      await kindOf(run).logIn(run);
      return await (await run.host(run.signal)).attach(options, run.signal);
    } finally {
      run.login.close();
    }
  });
}
