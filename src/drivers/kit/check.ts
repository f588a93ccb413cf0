import { stat } from "node:fs/promises";
import type { Problem } from "../../common/problem.js";
import type { MachineSpec } from "../../config/config.js";

/** `keys` choose the account, and only the provider's are ever used. */
export function otherAccount<Own>(spec: MachineSpec<Own>, keys: (keyof Own & string)[]): Problem[] {
  return keys
    .filter((key) => spec.settings[key] !== spec.provider.settings[key])
    .map((key) => ({
      code: "ignored-key",
      at: spec.positionOf(key),
      message: `${key} differs from the provider's, which is the one that would be used.`,
      fix: "Give each account a provider of its own.",
    }));
}

/** It is 0 for a template, whose size is known only once it is rendered, and for a bad file, which the caller reports. */
export async function userdataSize({ settings }: MachineSpec): Promise<{ setting: string; bytes: number }> {
  const { userdata = "", userdata_file, userdata_template } = settings;
  const setting = userdata_file ? "userdata_file" : "userdata";
  if (userdata_template) return { setting, bytes: 0 };
  if (!userdata_file) return { setting, bytes: Buffer.byteLength(userdata) };
  return { setting, bytes: (await stat(userdata_file).catch(() => undefined))?.size ?? 0 };
}
