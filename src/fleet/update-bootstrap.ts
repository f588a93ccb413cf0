import { join } from "node:path";
import { sha256 } from "../common/digest.js";
import { messageOf, SalternError } from "../common/errors.js";
import { writeAtomic } from "../common/files.js";
import { downloadBootstrap } from "../deploy/bootstrap-download.js";
import type { Result } from "./api.js";
import { plainResult } from "./results.js";
import type { Workspace } from "./workspace.js";

/** `-u`: puts a checked copy first in the search path, where it wins over any download. */
export async function updateBootstrap({ config, signal }: Workspace): Promise<Result> {
  const { settings } = await config.withoutProfile("host", "saltify");
  const script = await downloadBootstrap(settings, signal);
  const file = join(
    config.run.deploy_scripts_search_path[0] ?? join(config.dir, "cloud.deploy.d"),
    "bootstrap-salt.sh",
  );
  await writeAtomic(file, script, { mode: 0o755 }).catch((cause) => {
    const fix = "Run as a user who may write there. Without -u, saltern downloads the script by itself.";
    throw new SalternError("not-written", `${file} could not be written: ${messageOf(cause)}.`, { fix, cause });
  });
  return plainResult({ Success: { "Files updated": [file], sha256: sha256(script) } });
}
