import { isUtf8 } from "node:buffer";
import { buffer } from "node:stream/consumers";
import { SalternError } from "../common/errors.js";
import { nearest } from "../common/nearest.js";
import { abortable } from "../common/wait.js";
import { type Etcd, openEtcd } from "../fleet/etcd.js";
import { type Command, type Context, usageError } from "./command.js";
import { type FlagName, flagLabel } from "./flags.js";

interface Action {
  /** Its arguments. Those in brackets may be left out. */
  usage: string;
  takes: FlagName[];
  run(etcd: Etcd, words: (string | undefined)[], context: Context): Promise<unknown>;
}

/** A secret is better piped in than typed. One line loses the newline that `echo` gives it. */
async function readValue(signal: AbortSignal): Promise<string> {
  const bytes = await abortable(buffer(process.stdin), signal);
  if (bytes.length === 0) throw usageError("Nothing came on standard input.", 'For an empty value, pass "".');
  if (!isUtf8(bytes)) throw usageError("The value on standard input is not UTF-8 text.");
  return bytes.toString().replace(/^([^\r\n]*)\r?\n$/, "$1");
}

const ACTIONS: Record<string, Action> = {
  get: {
    usage: "KEY",
    takes: ["etcd-profile", "recurse"],
    async run(etcd, [key = ""], { flags, signal, print, reporter }) {
      const value = await etcd.get(key, { recurse: flags.recurse, signal });
      if (value === undefined) reporter({ type: "notice", message: `etcd has no key ${key}.` });
      await print(value ?? null);
    },
  },
  set: {
    usage: "KEY VALUE",
    takes: ["etcd-profile", "ttl"],
    async run(etcd, [key = "", typed], { flags: { ttl }, signal, print }) {
      const value = typed === "-" ? await readValue(signal) : typed;
      await print({ key, ...(await etcd.set(key, value, { ttl, signal })) });
    },
  },
  ls: {
    usage: "[PATH]",
    takes: ["etcd-profile"],
    run: async (etcd, [path = "/"], { signal, print }) => print({ [path]: await etcd.ls(path, { signal }) }),
  },
  rm: {
    usage: "KEY",
    takes: ["etcd-profile", "recurse"],
    run: async (etcd, [key = ""], { flags: { recurse }, signal, print }) =>
      print({ key, ...(await etcd.rm(key, { recurse, signal })) }),
  },
  watch: {
    usage: "KEY",
    takes: ["etcd-profile", "recurse", "count"],
    async run(etcd, [key = ""], { flags: { recurse, count }, signal, print, narrate }) {
      const onStart = (revision: number): void => narrate(`Watching ${key} from revision ${revision}.`);
      let seen = 0;
      for await (const change of etcd.watch(key, { recurse, signal, onStart })) {
        if (!(await print(change)) || ++seen === count) return;
      }
    },
  },
  pillar: {
    usage: "NAME",
    takes: ["etcd-profile"],
    run: async (etcd, [name = ""], { signal, print }) => print(await etcd.pillar(name, { signal })),
  },
  import: {
    usage: "[returns]",
    takes: ["etcd-profile"],
    async run(etcd, [only], { signal, print }) {
      if (only !== undefined && only !== "returns") throw usageError(`etcd import takes "returns", not "${only}".`);
      const { ok, ...report } = await (only ? etcd.importReturns({ signal }) : etcd.importState({ signal }));
      await print(report);
      if (!ok) throw new SalternError("import-incomplete", ["Not all was copied:", ...report.skipped].join("\n"));
    },
  },
};

function actionOf({ words: [name = "", ...words], flags }: Context): Action {
  const action = Object.hasOwn(ACTIONS, name) ? ACTIONS[name] : undefined;
  if (!action) {
    const near = name && nearest(name, Object.keys(ACTIONS));
    const fix = near ? `Did you mean "${near}"?` : `Choose from ${Object.keys(ACTIONS).join(", ")}.`;
    throw usageError(name ? `etcd has no command "${name}".` : "etcd needs a command.", fix);
  }
  const wanted = action.usage.split(" ");
  // The words are not quoted back, as one may be a secret.
  if (words.length > wanted.length || words.length < wanted.filter((word) => !word.startsWith("[")).length) {
    throw usageError(`etcd ${name} takes ${action.usage}, and was given ${words.length} argument(s).`);
  }
  const stray = Object.values(ACTIONS)
    .flatMap(({ takes }) => takes)
    .find((flag) => flag in flags && !action.takes.includes(flag));
  if (stray) throw usageError(`${flagLabel(stray)} does not go with etcd ${name}.`, "Nothing was done.");
  return action;
}

export const etcd: Command = async (context) => {
  const { flags, words, signal, reporter } = context;
  const action = actionOf(context);
  const opened = await openEtcd({ configDir: flags["config-dir"], profile: flags["etcd-profile"], reporter, signal });
  await action.run(opened, words.slice(1), context).finally(() => opened.close());
};
