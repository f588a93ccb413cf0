import * as z from "zod";
import { freeForm } from "../../config/kinds.js";

export const settings = z.object({
  salt: z
    .enum(["stand-in", "real"])
    .describe("Which Salt the sandbox runs: its own stand-in, or the `salt-master` and `salt-minion` on PATH.")
    .default("stand-in"),
  master_config: freeForm("Settings for the sandbox's own master, such as `file_roots`.").default({}),
});

export type SandboxSettings = z.output<typeof settings>;
