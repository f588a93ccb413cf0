import { SalternError } from "../../common/errors.js";
import type { Problem } from "../../common/problem.js";
import type { MachineSpec } from "../../config/config.js";
import { PrivateKeys } from "../../ssh/private-keys.js";
import { needsLogin } from "./login.js";

const privateKeys = new PrivateKeys();

/** The public half of a private key file, as `type base64`, or the error that says why it cannot be used. */
export async function publicHalf({ settings }: MachineSpec<unknown>, path: string): Promise<string | SalternError> {
  try {
    const key = await privateKeys.load(path, settings.key_passphrase);
    return `${key.type} ${key.getPublicSSH().toString("base64")}`;
  } catch (error) {
    if (error instanceof SalternError) return error;
    throw error;
  }
}

/** Holds a driver's own spelling of `key_filename` to the same check. */
export async function keyFileProblems(spec: MachineSpec<unknown>, setting: string, path?: string): Promise<Problem[]> {
  const key = path && needsLogin(spec) ? await publicHalf(spec, path) : undefined;
  if (!(key instanceof SalternError)) return [];
  return [{ code: key.code, at: spec.positionOf(setting), message: key.message, fix: key.fix }];
}
