import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { messageOf } from "../../common/errors.js";
import { newJid } from "../../common/jid.js";
import { Channel } from "../channel.js";
import { Exit } from "../exit.js";
import { ownKeys } from "../identity.js";
import { withExternalPillar } from "../minion/external-pillar.js";
import { callFunction } from "../minion/functions.js";
import { localMinion, type Minion } from "../minion/minion.js";
import { mastersOf, PENDING, REJECTED, servedBy, signIn } from "../minion/sign-in.js";
import { loadOptions } from "../options.js";
import { jobArguments, parseFlags } from "./arguments.js";
import { print } from "./print.js";

const FLAGS = {
  local: { type: "boolean" },
  "args-stdin": { type: "boolean" },
  "no-return-event": { type: "boolean" },
  "retcode-passthrough": { type: "boolean" },
  metadata: { type: "boolean" },
  id: { type: "string" },
  "file-root": { type: "string", multiple: true },
  "pillar-root": { type: "string", multiple: true },
  "module-dirs": { type: "string", short: "m", multiple: true },
} as const;

/** Signs in to the first master that answers. Like Salt's, this needs no running daemon. */
async function reachMaster(minion: Minion): Promise<Channel> {
  const faults: string[] = [];
  for (const { host, port } of mastersOf(minion.options)) {
    const channel = await Channel.open(host, port).catch((error) => void faults.push(messageOf(error)));
    if (!channel) continue;
    const { act } = await signIn(channel, minion, await ownKeys(minion.options, "minion"));
    if (act === "accept") return channel;
    throw act === "pend" ? new Exit(2, `${PENDING}. Has the minion key been accepted?`) : new Exit(77, REJECTED);
  }
  throw new Exit(1, `Unable to sign_in to master: ${faults.join("; ")}`);
}

/** As in Salt, the options on stdin take the place of all those on the command line. */
async function readArguments(args: string[]): Promise<ReturnType<typeof parseFlags<typeof FLAGS>>> {
  const given = parseFlags(args, FLAGS);
  if (!given.values["args-stdin"]) return given;
  const lines = (await text(process.stdin)).replace(/\n$/, "").split("\n");
  const { values, positionals } = parseFlags(lines, FLAGS);
  return { values, positionals: [...given.positionals, ...positionals] };
}

export async function saltCallCommand(args: string[]): Promise<void> {
  const { values, positionals } = await readArguments(args);
  const [fun, ...words] = positionals;
  if (fun === undefined) throw new Exit(2, "Usage: salt-call [options] FUNCTION [ARG...]");
  const options = loadOptions("minion", values["config-dir"]);
  const absolute = (paths: string[]): string[] => paths.map((path) => resolve(path));
  if (values.id) options.id = values.id;
  if (values["file-root"]) options.file_roots = { base: absolute(values["file-root"]) };
  if (values["pillar-root"]) options.pillar_roots = { base: absolute(values["pillar-root"]) };
  if (values["module-dirs"]) options.module_dirs = absolute(values["module-dirs"].flatMap((dirs) => dirs.split(",")));
  const minion = withExternalPillar(localMinion(options));
  const master = values.local || options.file_client === "local" ? undefined : await reachMaster(minion);
  const outcome = await callFunction(master ? servedBy(master, minion) : minion, fun, jobArguments(words));
  master?.close();
  const { value, retcode, fault } = outcome;
  if (fault) throw new Exit(fault === "missing" ? 255 : 1, String(value));
  const out = fun.startsWith("state.") ? "highstate" : undefined;
  const metadata = { jid: newJid(), return: value, retcode, out, id: minion.id, fun, fun_args: words };
  print({ local: values.metadata ? metadata : value }, values);
  process.exitCode = values["retcode-passthrough"] ? retcode & 255 : Number(retcode !== 0);
}
