import type { Mapping } from "../common/data.js";
import { ConfigError, describeError } from "../common/errors.js";
import type { Config } from "../config/config.js";
import type { Catalog } from "../drivers/driver.js";
import type { Result, Saltern } from "./api.js";
import { matchesProvider } from "./find/select.js";
import { notAsked, openClouds } from "./find/survey.js";
import { query } from "./query.js";
import { pathOf, plainResult, put } from "./results.js";
import type { Cloud, Workspace } from "./workspace.js";

const LISTS = new Map([
  ["list_nodes", "summary"],
  ["list_nodes_full", "full"],
  ["list_nodes_select", "selected"],
] as const);
const CATALOGS = new Map<string, Catalog>([
  ["avail_images", "images"],
  ["avail_sizes", "sizes"],
  ["avail_locations", "locations"],
]);

export function listProviders(config: Config): Result {
  const output: Mapping = {};
  for (const { alias, driver } of config.providerNames()) put(output, [alias, driver], {});
  return plainResult(output);
}

export function listProfiles(config: Config, selector: string): Result {
  const providers = config.providerNames();
  if (selector !== "all" && !providers.some((provider) => matchesProvider(provider, selector))) {
    const fix = `Give all, or one of ${providers.map(({ alias }) => alias).join(", ") || "the providers, once there are some"}.`;
    throw new ConfigError({ code: "unknown-provider", message: `There is no provider "${selector}".`, fix });
  }
  const output: Mapping = {};
  for (const profile of config.profiles().filter((one) => selector === "all" || matchesProvider(one, selector))) {
    put(output, [profile.name, selector === profile.driver ? profile.driver : profile.alias], {});
  }
  return plainResult(output);
}

export async function catalog(
  workspace: Workspace,
  { kind, provider }: Parameters<Saltern["catalog"]>[0],
): Promise<Result> {
  const { clouds, unopened } = await openClouds(workspace, provider === "all" ? undefined : provider);
  const answers = await Promise.allSettled(clouds.map(({ driver }) => driver.catalog(kind, workspace.signal)));
  workspace.signal.throwIfAborted();
  const output: Mapping = {};
  const errors = [...unopened.values()].map(describeError);
  for (const [index, answer] of answers.entries()) {
    const cloud = clouds[index] as Cloud;
    if (answer.status === "fulfilled") put(output, pathOf(cloud), answer.value);
    else errors.push(notAsked(cloud.label, answer.reason).message);
  }
  return plainResult(output, errors);
}

export async function callFunction(
  workspace: Workspace,
  request: Parameters<Saltern["callFunction"]>[0],
): Promise<Result> {
  const { name, provider, args = {} } = request;
  const { usable } = await workspace.config.providers(provider);
  const [only, ...more] = usable;
  if (!only || more.length > 0) {
    const fix = `Name one of ${usable.map(({ alias, driver }) => `${alias}:${driver}`).join(", ")}.`;
    throw new ConfigError({
      code: "ambiguous-provider",
      message: `"${provider}" does not name exactly one provider.`,
      fix,
    });
  }
  const cloud = await workspace.cloud(only);
  const { functions } = cloud.driver;
  const [fields, kind] = [LISTS.get(name as "list_nodes"), CATALOGS.get(name)];
  const output: Mapping = {};
  if (Object.hasOwn(functions, name)) put(output, pathOf(cloud), await functions[name]?.(args, workspace.signal));
  else if (fields) return query(workspace, { provider: cloud.label, fields });
  else if (kind) return catalog(workspace, { provider: cloud.label, kind });
  else {
    const names = [...new Set([...Object.keys(functions), ...LISTS.keys(), ...CATALOGS.keys()])].sort();
    throw new ConfigError({
      code: "unknown-function",
      message: `${cloud.label} has no function "${name}".`,
      fix: `It has ${names.join(", ")}.`,
    });
  }
  return plainResult(output);
}
