import type * as z from "zod";
import { ConfigError, messageOf } from "../../common/errors.js";
import { badArgument, required } from "../cloud/arguments.js";
import type { Arguments } from "../driver.js";
import type { Region } from "./region.js";

/** What an action or a function has to work with. */
export interface Operation {
  region: Region;
  args: Arguments;
  signal: AbortSignal;
}

export function notSupported(what: string): () => Promise<never> {
  return () =>
    Promise.reject(
      new ConfigError({ code: "not-supported", message: `${what} not supported.`, fix: "Use the AWS CLI." }),
    );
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
