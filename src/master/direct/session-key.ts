import { randomBytes } from "node:crypto";
import { tailOf } from "../../common/lines.js";
import { sh } from "../../ssh/quote.js";
import { unreachable } from "../errors.js";
import { KEY_FOLDERS } from "../key-lists.js";
import type { KeyFiles, MasterMachine } from "./machine.js";
import { configWords, type SaltInstall, saltProgram } from "./salt-command.js";

/**
 * Has the master rotate its session key and drop what it has cached of removed minions. The file that requests this
 * differs between releases, and a wrong one blocks every later rotation. So `salt-key -d` is left to write it, and is
 * given a denied key of our own to delete.
 */
export async function rotateSessionKey(
  master: SaltInstall & { machine: MasterMachine },
  files: KeyFiles,
  signal: AbortSignal,
): Promise<void> {
  const id = `saltern-rotation-${randomBytes(6).toString("hex")}`;
  const path = `${KEY_FOLDERS.denied}/${id}`;
  const { env, flags } = configWords(master);
  await files.write(path, "", [], signal);
  try {
    const script = sh`env ${[...env, saltProgram(master, "salt-key"), ...flags]} -y -d ${id} 2>&1`;
    const { code, stdout } = await master.machine.run(script, { subject: "salt-key", timeoutMs: 120_000, signal });
    // It exits 0 after most failures.
    const [left] = await files.read([path], signal);
    if (code === 0 && left === undefined) return;
    throw unreachable(`\`salt-key -d\` did not delete a key on ${master.machine.name} (exit ${code}).`, {
      output: tailOf(stdout),
    });
  } catch (error) {
    await files.remove([path], signal);
    throw error;
  }
}
