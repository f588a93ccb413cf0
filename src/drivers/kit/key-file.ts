import { SalternError } from "../../common/errors.js";
import type { Problem } from "../../common/problem.js";
import type { MachineSpec } from "../../config/config.js";
import { PrivateKeys } from "../../ssh/private-keys.js";
import type { CreateRequest } from "../driver.js";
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

/** The key for a guest to let in: the one that was made for it, else that of the user's key file. */
export async function keyToLetIn(
  { spec, loginKey }: Pick<CreateRequest<unknown>, "spec" | "loginKey">,
  path = spec.settings.key_filename,
): Promise<string | undefined> {
  if (loginKey || !path || !needsLogin(spec)) return loginKey;
  const key = await publicHalf(spec, path);
  if (key instanceof SalternError) throw key;
  return key;
}

/** Holds a driver's own spelling of `key_filename` to the same check. */
export async function keyFileProblems(spec: MachineSpec<unknown>, setting: string, path?: string): Promise<Problem[]> {
  const key = path && needsLogin(spec) ? await publicHalf(spec, path) : undefined;
  if (!(key instanceof SalternError)) return [];
  return [{ code: key.code, at: spec.positionOf(setting), message: key.message, fix: key.fix }];
}
