import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { createSocket } from "node:dgram";
import { isMapping, type Mapping } from "../../common/data.js";
import { messageOf } from "../../common/errors.js";
import { cannot, SALT_VERSION } from "../exit.js";
import { lookUp } from "../job.js";
import { callCustom, customDocs, SYNC_KINDS, sync, syncAll } from "./custom-modules.js";
import type { Minion, Outcome } from "./minion.js";
import { runShell } from "./shell.js";
import { applyStates } from "./states.js";

interface Call {
  minion: Minion;
  args: unknown[];
  /** The keyword arguments, and the positional ones under their names. */
  named: Mapping;
}

interface SaltFunction {
  /** A name that ends in `!` is required. `*` admits any further arguments. */
  parameters: string[];
  run(call: Call): Promise<Outcome>;
}

function gives(parameters: string[], run: (call: Call) => unknown): SaltFunction {
  return { parameters, run: async (call) => ({ value: await run(call), retcode: 0 }) };
}

function dataFunctions(module: string, read: (minion: Minion) => Mapping | Promise<Mapping>): [string, SaltFunction][] {
  const get = async ({ minion, named }: Call, key = named.key): Promise<unknown> =>
    lookUp(await read(minion), String(key)) ?? named.default ?? "";
  const item = async (call: Call): Promise<Mapping> =>
    Object.fromEntries(await Promise.all(call.args.map(async (key) => [key, await get(call, key)])));
  return [
    [`${module}.items`, gives([], ({ minion }) => read(minion))],
    [`${module}.get`, gives(["key!", "default"], get)],
    [`${module}.item`, gives(["*"], item)],
  ];
}

function command(run: (named: Mapping) => Promise<Outcome>): SaltFunction {
  return { parameters: ["cmd!", "cwd", "stdin", "env", "python_shell"], run: ({ named }) => run(named) };
}

async function runMerged(named: Mapping): Promise<Outcome> {
  const { stdout, retcode } = await runShell(`exec 2>&1\n${named.cmd}`, named);
  return { value: stdout, retcode };
}

async function runApart(named: Mapping): Promise<Outcome> {
  const ran = await runShell(named.cmd, named);
  return { value: ran, retcode: ran.retcode };
}

async function hashFile({ minion, named }: Call): Promise<Mapping | ""> {
  const path = String(named.path).replace(/^salt:\/\//, "");
  if (path === named.path) throw new Error(cannot("hash a file that is not under salt://"));
  const content = (await minion.files(path))[path];
  if (content === undefined) return "";
  return { hsum: createHash("sha256").update(content, "base64").digest("hex"), hash_type: "sha256" };
}

async function listFiles({ minion, named }: Call): Promise<string[]> {
  const paths = Object.keys(await minion.files("."));
  return paths.filter((path) => path.startsWith(String(named.prefix ?? ""))).sort();
}

/** With no `bcast` the packet stays on loopback, where Salt would broadcast it: a sandbox wakes no real machine. */
async function wake({ named: { mac, bcast = "127.0.0.1", destport = 9 } }: Call): Promise<boolean> {
  const digits = String(mac).replace(/[:.-]/g, "");
  if (!/^[\da-f]{12}$/i.test(digits)) throw new Error("Invalid MAC address");
  const socket = createSocket("udp4");
  await new Promise<void>((resolve, reject) => {
    socket.on("error", reject).bind(() => {
      socket.setBroadcast(true);
      const packet = Buffer.from("ff".repeat(6) + digits.repeat(16), "hex");
      socket.send(packet, Number(destport), String(bcast), (error) => (error ? reject(error) : resolve()));
    });
  }).finally(() => socket.close());
  return true;
}

/** Restarts the minion's daemon, after a pause in which the answer can leave, and nothing else. */
function reboot({ minion: { options } }: Call): string {
  const script =
    'sleep 1; kill "$(cat "$0")"; n=0; while [ -e "$0" ] && [ $((n += 1)) -lt 30 ]; do sleep 1; done; exec "$@"';
  const start = [process.execPath, ...process.execArgv, String(process.argv[1]), "salt-minion", "-d"];
  const args = ["-c", script, options.pidfile, ...start, "-c", options.config_dir];
  spawn("/bin/sh", args, { detached: true, stdio: "ignore" }).unref();
  return "";
}

async function docs({ minion, args }: Call): Promise<Mapping> {
  const builtIn = [...FUNCTIONS].map(([name, { parameters }]) => [
    name,
    `Stand-in. Arguments: ${parameters.join(" ")}`,
  ]);
  const wanted = (name: string): boolean => args.length === 0 || args.some((arg) => `${name}.`.startsWith(`${arg}.`));
  return Object.fromEntries(
    [...builtIn, ...Object.entries(await customDocs(minion))].filter(([name]) => wanted(`${name}`)),
  );
}

function stateFunction(...first: string[]): SaltFunction {
  const parameters = [...first, "pillar", "test", "saltenv", "queue"];
  return { parameters, run: ({ minion, named }) => applyStates(minion, named) };
}

function syncFunction(run: (minion: Minion) => unknown): SaltFunction {
  return gives(["saltenv", "refresh"], ({ minion, named }) => {
    if ((named.saltenv ?? "base") !== "base") throw new Error(cannot("sync an environment other than base"));
    return run(minion);
  });
}

const FUNCTIONS: Map<string, SaltFunction> = new Map([
  ["test.ping", gives([], () => true)],
  ["test.true", gives([], () => true)],
  ["test.false", gives([], () => false)],
  ["test.echo", gives(["text!"], ({ named }) => named.text)],
  ["test.arg", gives(["*"], ({ args, named }) => ({ args, kwargs: named }))],
  ["test.version", gives([], () => SALT_VERSION)],
  ...dataFunctions("grains", (minion) => minion.grains),
  ...dataFunctions("pillar", (minion) => minion.pillar()),
  ["cmd.run", command(runMerged)],
  ["cmd.run_all", command(runApart)],
  ["cp.hash_file", gives(["path!"], hashFile)],
  ["cp.list_master", gives(["prefix"], listFiles)],
  ["network.wol", gives(["mac!", "bcast", "destport"], wake)],
  ["system.reboot", gives([], reboot)],
  // The stand-in holds neither pillar nor modules between calls, so both are always fresh.
  ["saltutil.refresh_pillar", gives(["wait"], () => true)],
  ["saltutil.refresh_modules", gives([], () => true)],
  ["saltutil.sync_all", syncFunction(syncAll)],
  ...SYNC_KINDS.map((kind): [string, SaltFunction] => [
    `saltutil.sync_${kind}`,
    syncFunction((minion) => sync(minion, kind)),
  ]),
  ["sys.doc", gives(["*"], docs)],
  ["sys.list_functions", gives(["*"], async (call) => Object.keys(await docs(call)).sort())],
  ["state.apply", stateFunction("mods")],
  ["state.sls", stateFunction("mods!")],
  ["state.highstate", stateFunction()],
]);

function bind(fun: string, { parameters }: SaltFunction, args: unknown[], kwargs: Mapping): Mapping {
  if (parameters.includes("*")) return kwargs;
  const names = parameters.map((name) => name.replace("!", ""));
  const unknown = Object.keys(kwargs).find((key) => !names.includes(key));
  if (unknown) throw new Error(cannot(`take "${unknown}" in ${fun}`));
  if (args.length > names.length) throw new Error(`Passed invalid arguments: ${fun} takes at most ${names.length}.`);
  const named = { ...Object.fromEntries(args.map((value, index) => [names[index], value])), ...kwargs };
  const missing = parameters.find((name) => name.endsWith("!") && !(name.slice(0, -1) in named));
  if (missing) throw new Error(`Passed invalid arguments: ${fun} needs '${missing.slice(0, -1)}'.`);
  return named;
}

/** Salt also counts a returned mapping whose `result` or `success` is false as a failure. */
function judged(outcome: Outcome): Outcome {
  const { value, retcode } = outcome;
  const failed = isMapping(value) && ["result", "success"].some((key) => key in value && !value[key]);
  return retcode === 0 && failed ? { ...outcome, retcode: 1 } : outcome;
}

/** `arg` is a job's: positional arguments, and keyword ones in mappings marked `__kwarg__`. Never throws. */
export async function callFunction(minion: Minion, fun: string, arg: unknown[]): Promise<Outcome> {
  const isKeywords = (item: unknown): item is Mapping => isMapping(item) && item.__kwarg__ === true;
  const args = arg.filter((item) => !isKeywords(item));
  const { __kwarg__: _marker, ...kwargs }: Mapping = Object.assign({}, ...arg.filter(isKeywords));
  const builtIn = FUNCTIONS.get(fun);
  try {
    if (!builtIn) return judged(await callCustom(minion, fun, args, kwargs));
    return judged(await builtIn.run({ minion, args, named: bind(fun, builtIn, args, kwargs) }));
  } catch (error) {
    return { value: `Error running '${fun}': ${messageOf(error)}`, retcode: 1, fault: "error" };
  }
}
