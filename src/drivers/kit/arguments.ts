import { readFile } from "node:fs/promises";
import type * as z from "zod";
import { ConfigError, messageOf } from "../../common/errors.js";
import { expandHome } from "../../common/files.js";
import type { Action, Arguments, Machine } from "../driver.js";
import { adviceOn, didYouMean } from "./findings.js";

export function badArgument(message: string, fix?: string): ConfigError {
  return new ConfigError({ code: "bad-argument", message, fix });
}

/** The named `key=value` arguments. Throws one `ConfigError` that names all that are missing. */
export function required<Key extends string>(args: Arguments, ...keys: Key[]): Record<Key, string> {
  const missing = keys.filter((key) => !args[key]);
  if (missing.length === 0) return args as Record<Key, string>;
  throw new ConfigError({
    code: "missing-argument",
    message: `This needs ${missing.join(" and ")}.`,
    fix: `Add ${missing.map((key) => `${key}=VALUE`).join(" ")} to the command.`,
  });
}

/** Where arguments are optional, a misspelt one would silently mean its default. */
export function refuseOthers(args: Arguments, known: string[]): void {
  const stray = Object.keys(args).find((key) => !known.includes(key));
  if (stray === undefined) return;
  throw badArgument(
    `This takes no argument "${stray}".`,
    didYouMean(stray, known) ?? `It takes ${known.join(", ") || "none"}.`,
  );
}

/** For an action that reads no arguments, which would otherwise pass over one such as `force=true`. */
export function withoutArguments(action: (machine: Machine, signal: AbortSignal) => Promise<unknown>): Action {
  return async (machine, args, signal) => {
    refuseOthers(args, []);
    return action(machine, signal);
  };
}

/** The error for an argument that is not among `names`. */
export function noSuch(noun: string, wanted: string, names: string[]): ConfigError {
  return badArgument(`There is no ${noun} "${wanted}".`, adviceOn(wanted, names));
}

export function wholeNumber(args: Arguments, key: string): number | undefined {
  const value = args[key];
  if (value === undefined) return undefined;
  if (!/^\d+$/.test(value)) throw badArgument(`${key} must be a whole number, not "${value}".`);
  return Number(value);
}

export function trueOrFalse(args: Arguments, key: string): boolean | undefined {
  const value = args[key];
  if (value === undefined) return undefined;
  if (/^(true|yes|on|1)$/i.test(value)) return true;
  if (/^(false|no|off|0)$/i.test(value)) return false;
  throw badArgument(`${key} must be true or false, not "${value}".`);
}

export function commaList(args: Arguments, key: string): string[] | undefined {
  return args[key]
    ?.split(",")
    .map((item) => item.trim())
    .filter(Boolean);
}

/** The text of a public key file that an argument names. A private key is refused before it can be sent. */
export async function publicKeyFile(path: string): Promise<string> {
  const key = await readFile(expandHome(path), "utf8").catch((error) => {
    throw badArgument(`Cannot read the public key ${path}: ${messageOf(error)}.`);
  });
  if (key.includes("PRIVATE KEY")) throw badArgument(`${path} is a private key.`, "Give its public half (.pub).");
  return key.trim();
}

/** An argument whose value is YAML, such as `volumes='[{device: /dev/sdf, size: 10}]'`. */
export async function yamlArgument<T>(args: Arguments, key: string, schema: z.ZodType<T>): Promise<T> {
  const text = required(args, key)[key] ?? "";
  const { parseSaltYaml } = await import("../../config/salt-yaml.js");
  let data: unknown;
  try {
    data = parseSaltYaml(text, key);
  } catch (error) {
    throw badArgument(`${key} is not valid YAML: ${messageOf(error)}`);
  }
  const parsed = schema.safeParse(data);
  if (parsed.success) return parsed.data;
  throw badArgument(
    parsed.error.issues.map(({ path, message }) => `${[key, ...path].join(".")}: ${message}.`).join(" "),
  );
}
