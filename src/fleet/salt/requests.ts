// What each function of the Salt extension (python/extension) does. The arguments have Salt's names.
import { isMapping, type Mapping } from "../../common/data.js";
import { ConfigError } from "../../common/errors.js";
import type { Outcome } from "../../common/events.js";
import { maskDeep } from "../../common/secrets.js";
import { type Additions, GIVEN_MAP } from "../../config/config.js";
import type { Catalog } from "../../drivers/driver.js";
import type { CreateOptions, OnError, Result, Saltern } from "../api.js";

export interface SaltRequest {
  function: string;
  arguments: Mapping;
  /** A state is run with `test=True`. */
  test?: boolean;
  /** The minion's pillar under `cloud`. */
  pillar?: Mapping | null;
}

export interface SaltReply {
  ok: boolean;
  /** What the runner or the module returns. */
  output: unknown;
  /** For a state: the machines that were changed, or would be. */
  changes: Mapping;
  /** A line for each machine, or the cause of a failure. */
  comment: string;
}

interface Call {
  /** Without those that are None. */
  args: Mapping;
  dryRun: boolean;
  signal: AbortSignal;
  /** `main` is more options at the main file's level, where salt-cloud puts the arguments that it does not know. */
  open(main?: Mapping): Promise<Saltern>;
}

const FIELDS = new Map([
  ["list_nodes", "summary"],
  ["list_nodes_min", "summary"],
  ["list_nodes_full", "full"],
  ["list_nodes_select", "selected"],
] as const);
const ON_ERROR = ["rollback", "keep", "destroy"];
const CHANGED: Outcome[] = ["created", "updated", "destroyed", "done", "kept"];
const PLANNED = ["create", "resume", "update", "destroy", "act"];

function refuse(message: string, fix: string): never {
  throw new ConfigError({ code: "bad-usage", message, fix });
}

function text(value: unknown, name: string): string {
  const isText = (typeof value === "string" && value !== "") || typeof value === "number";
  return isText ? String(value) : refuse(`The argument ${name} is missing, or is not text.`, "Give it one value.");
}

function optionalText(value: unknown, name: string): string | undefined {
  return value === undefined ? undefined : text(value, name);
}

function mapping(value: unknown, name: string): Mapping {
  if (value === undefined || value === null || isMapping(value)) return value ?? {};
  return refuse(`${name} must be a mapping.`, "Write it as {name: value}.");
}

/** The text "False" must not turn on what it was meant to turn off. */
function flag(value: unknown, name: string): boolean | undefined {
  return value === undefined || typeof value === "boolean"
    ? value
    : refuse(`${name} must be a boolean.`, "Write True or False.");
}

/** A list, or names between commas. An empty one is usually an unset variable, and must not mean every machine. */
function namesIn(value: unknown): string[] {
  const items = typeof value === "string" ? value.split(",").map((name) => name.trim()) : [value ?? []].flat();
  if (items.length === 0) refuse("No machine was named.", "Give one or more names.");
  return items.map((item) => text(item, "names"));
}

/** Takes out of `args` those that stand for flags of the command. */
function createOptions({ dryRun, signal }: Call, args: Mapping): [options: CreateOptions, rest: Mapping] {
  const { on_error, replace_key, fleet, show_deploy_args, ...rest } = args;
  if (on_error !== undefined && !ON_ERROR.includes(String(on_error))) {
    refuse(`on_error cannot be "${on_error}".`, `Use one of ${ON_ERROR.join(", ")}.`);
  }
  const options = {
    onError: on_error as OnError | undefined,
    replaceKey: flag(replace_key, "replace_key"),
    showDeployArgs: flag(show_deploy_args, "show_deploy_args"),
    fleet: optionalText(fleet, "fleet"),
  };
  return [{ ...options, dryRun, signal }, rest];
}

function replyOf({ ok, output, machines, errors, plan }: Result, dryRun = false): SaltReply {
  const failures = machines.filter((machine) => !machine.ok);
  const lines = (ok ? machines : failures).map(({ name, summary, error, leftBehind }) => {
    const left = leftBehind.length > 0 ? `\nLeft behind: ${leftBehind.join(", ")}` : "";
    return `${name}: ${dryRun && ok ? `planned: ${summary}` : (error ?? summary)}${left}`;
  });
  const changed = dryRun
    ? (plan ?? []).filter(({ change }) => PLANNED.includes(change)).map(({ name, ...entry }) => [name, entry])
    : machines
        .filter(({ outcome, leftBehind }) => CHANGED.includes(outcome) || leftBehind.length > 0)
        .map(({ name, outcome }) => [name, { ...(isMapping(output[name]) && output[name]), outcome }]);
  return { ok, output, changes: Object.fromEntries(changed), comment: [...errors, ...lines].join("\n") };
}

async function profile(call: Call): Promise<SaltReply> {
  const { profile, names, vm_overrides, ...others } = call.args;
  const [shared, main] = createOptions(call, others);
  // A state has only its overrides to carry such flags in.
  const [own, settings] = createOptions(call, mapping(vm_overrides, "vm_overrides"));
  const given = Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined));
  const request = { ...shared, ...given, profile: text(profile, "profile"), names: namesIn(names), settings };
  return replyOf(await (await call.open(main)).create(request), call.dryRun);
}

async function create(call: Call): Promise<SaltReply> {
  const { provider, names, ...others } = call.args;
  const [options, settings] = createOptions(call, others);
  const request = { ...options, provider: text(provider, "provider"), names: namesIn(names), settings };
  return replyOf(await (await call.open()).create(request), call.dryRun);
}

async function mapRun(call: Call): Promise<SaltReply> {
  const { path, map = path, map_data, map_pillar, names, hard, ...others } = call.args;
  const [options, main] = createOptions(call, others);
  const isData = map === undefined && map_data !== undefined;
  const given = isData ? "map_data" : optionalText(map_pillar, "map_pillar");
  const saltern = await call.open(isData ? { ...main, maps: { map_data } } : main);
  const request = {
    map: map === undefined && given !== undefined ? GIVEN_MAP + given : text(map, "path"),
    names: names === undefined ? undefined : namesIn(names),
    hard: flag(hard, "hard"),
  };
  return replyOf(await saltern.create({ ...options, ...request }), call.dryRun);
}

async function destroy({ args, dryRun, signal, open }: Call): Promise<SaltReply> {
  return replyOf(await (await open()).destroy({ names: namesIn(args.names), dryRun, signal }), dryRun);
}

async function action({ args, dryRun, signal, open }: Call): Promise<SaltReply> {
  const { fun, cloudmap, names, instance, provider, ...others } = args;
  const [name, saltern] = [text(fun, "fun"), await open()];
  const asText = (value: unknown): string => (typeof value === "string" ? value : JSON.stringify(value));
  const given = Object.fromEntries(Object.entries(others).map(([key, value]) => [key, asText(value)]));
  if (names !== undefined && instance !== undefined) refuse("Both names and instance were given.", "Keep one.");
  if ((names ?? instance ?? cloudmap) === undefined) {
    if (dryRun) refuse("A provider's function has no test mode.", "Leave out test=True to run it.");
    return replyOf(await saltern.callFunction({ name, provider: text(provider, "provider"), args: given, signal }));
  }
  const selection = {
    names: (names ?? instance) === undefined ? undefined : namesIn(names ?? instance),
    map: optionalText(cloudmap, "cloudmap"),
    provider: optionalText(provider, "provider"),
  };
  return replyOf(await saltern.action({ ...selection, action: name, args: given, dryRun, signal }), dryRun);
}

async function query({ args, signal, open }: Call): Promise<SaltReply> {
  const fields = FIELDS.get(args.query_type as "list_nodes");
  if (!fields) refuse(`query_type cannot be "${args.query_type}".`, `Use one of ${[...FIELDS.keys()].join(", ")}.`);
  return replyOf(await (await open()).query({ fields, signal }));
}

async function getInstance({ args, signal, open }: Call): Promise<SaltReply> {
  const name = text(args.name, "name");
  const result = await (await open()).query({
    provider: optionalText(args.provider, "provider"),
    fields: "full",
    signal,
  });
  const listings = Object.values(result.output).flatMap((drivers) => Object.values(drivers as Record<string, Mapping>));
  const found = listings.find((machines) => Object.hasOwn(machines, name))?.[name];
  // A provider that could not be asked may be the one that has it.
  if (!result.ok && !found) return { ...replyOf(result), output: {} };
  return { ok: true, output: found ?? null, changes: {}, comment: "" };
}

async function absent(call: Call): Promise<SaltReply> {
  const reply = await destroy(call);
  return { ...reply, comment: reply.comment || `${call.args.names}: already absent` };
}

const catalog =
  (kind: Catalog) =>
  async ({ args, signal, open }: Call): Promise<SaltReply> =>
    replyOf(await (await open()).catalog({ kind, provider: text(args.provider, "provider"), signal }));

const FUNCTIONS = new Map<string, (call: Call) => Promise<SaltReply>>([
  ["profile", profile],
  ["create", create],
  ["map_run", mapRun],
  ["destroy", destroy],
  ["absent", absent],
  ["action", action],
  ["query", query],
  ["get_instance", getInstance],
  ["list_sizes", catalog("sizes")],
  ["list_images", catalog("images")],
  ["list_locations", catalog("locations")],
]);

/** As in salt-cloud, the pillar and `opts` may define providers, profiles and maps. Later layers win. */
function additionsOf(...layers: Mapping[]): Additions {
  const all = (key: string): Mapping => Object.assign({}, ...layers.map((layer) => mapping(layer[key], key)));
  const { providers: _, profiles: __, maps: ___, ...main } = Object.assign({}, ...layers);
  return { main, providers: all("providers"), profiles: all("profiles"), maps: all("maps") };
}

export async function answer(
  request: SaltRequest,
  open: (additions: Additions) => Promise<Saltern>,
  signal: AbortSignal,
): Promise<SaltReply> {
  const run = FUNCTIONS.get(request.function);
  if (!run) {
    const fix =
      "Give a machine its disks and networks in its profile, or use its driver's functions with cloud.action.";
    refuse("This function of Salt's cloud module is not supported by saltern.", fix);
  }
  const { opts, test, ...args } = Object.fromEntries(
    Object.entries(request.arguments).filter(([, value]) => value !== null),
  );
  const layers = [mapping(request.pillar, "The pillar's cloud"), mapping(opts, "opts")];
  const dryRun = Boolean(request.test || flag(test, "test"));
  return maskDeep(await run({ args, dryRun, signal, open: (main = {}) => open(additionsOf(...layers, main)) }));
}
