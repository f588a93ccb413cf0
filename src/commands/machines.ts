import type { CreateOptions, Planned, Result, Saltern, Selection } from "../fleet/api.js";
import {
  type Command,
  type Context,
  refuseWords,
  selectionOf,
  splitArguments,
  targetsIn,
  usageError,
} from "./command.js";

/** The functions whose answers Salt shows with its highstate outputter. */
const APPLIES_STATES = /^state\.(apply|highstate|sls|sls_id|single|top|high|template|template_str|test)$/;

function createOptions({ flags, planned }: Context): CreateOptions {
  return {
    // As in salt-cloud, only a map asks first.
    ...(flags.map ? planned : { dryRun: planned.dryRun }),
    onError: flags["on-error"],
    replaceKey: flags["replace-key"],
    fleet: flags.fleet,
    hard: flags.hard,
    showDeployArgs: flags["show-deploy-args"],
  };
}

function namesMachines({ flags }: Context, names: string[]): boolean {
  return names.length > 0 || flags.map !== undefined || flags.roster !== undefined;
}

/** A command that changes the machines of its targets. It takes `--dry-run` and `--batch`, and asks first. */
export function onTargets(
  verb: string,
  run: (saltern: Saltern, options: Selection & Planned & { batch?: number }) => Promise<Result>,
): Command {
  return async (context) => {
    const names = targetsIn(context.words);
    if (!namesMachines(context, names)) throw usageError(`${verb} needs a target.`, `Write: saltern ${verb} NAME`);
    const options = { ...selectionOf(context, names), ...context.planned, batch: context.flags.batch };
    return run(await context.open(), options);
  };
}

const explain: Command = async (context) => {
  const names = namesMachines(context, context.words) ? context.words : [context.flags.profile ?? ""];
  await context.print(await (await context.open()).explain(selectionOf(context, names)));
};

export const create: Command = async (context) => {
  if (context.flags.explain) return explain(context);
  if (!namesMachines(context, context.words)) {
    throw usageError("-p needs the name of at least one machine.", `Write: saltern -p ${context.flags.profile} NAME`);
  }
  return (await context.open()).create({ ...selectionOf(context), ...createOptions(context) });
};

export const bootstrap: Command = async (context) => {
  const { names, args } = splitArguments(context.words);
  if (names.length > 1) throw usageError("-b takes a host, a minion id, and then settings as KEY=VALUE.");
  const target = { host: context.flags.bootstrap ?? "", id: names[0], settings: args, signal: context.signal };
  return (await context.open()).bootstrap({ ...createOptions(context), ...target });
};

export const destroy: Command = async (context) => {
  if (!namesMachines(context, context.words)) throw usageError("-d needs the names of machines, or a map.");
  if (context.flags.map && context.words.length > 0) {
    throw usageError("-d takes a map or names, not both.", "Leave out -m to destroy only the named machines.");
  }
  return (await context.open()).destroy({ ...selectionOf(context), ...context.planned });
};

export const action: Command = async (context) => {
  const { names, args } = splitArguments(context.words);
  if (!namesMachines(context, names)) throw usageError("-a needs the names of machines, or a map.");
  const request = { action: context.flags.action ?? "", args };
  return (await context.open()).action({ ...selectionOf(context, names), ...context.planned, ...request });
};

export const verify: Command = async (context) => {
  const selection = selectionOf(context, targetsIn(context.words));
  return (await context.open()).verify(selection);
};

export const call: Command = async (context) => {
  const [target, fun, ...args] = context.words;
  if (target === undefined || !fun) {
    throw usageError("call needs a target and a function.", "Write: saltern call 'web*' test.ping");
  }
  const selection = selectionOf(context, targetsIn([target]));
  const result = await (await context.open()).call({ ...selection, fun, args, batch: context.flags.batch });
  return { ...result, outputter: APPLIES_STATES.test(fun) ? "highstate" : "nested" };
};

export const reap: Command = async ({ flags, words, signal, planned, open }) => {
  refuseWords(words, "reap");
  return (await open()).reap({ ...planned, provider: flags.provider, map: flags.map, signal });
};

export const upgrade = onTargets("upgrade", (saltern, options) => saltern.upgrade(options));
export const rotateKey = onTargets("rotate-key", (saltern, options) => saltern.rotateKey(options));
export const replace = onTargets("replace", (saltern, options) => saltern.replace(options));
export const forget = onTargets("forget", (saltern, { names = [], ...options }) =>
  saltern.forget({ ...options, names }),
);
