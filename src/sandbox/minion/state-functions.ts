import { chmodSync, existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, isAbsolute } from "node:path";
import type { Mapping } from "../../common/data.js";
import { readIfPresent } from "../../common/files.js";
import { lookUp } from "../job.js";
import { runShell } from "./shell.js";

export interface StateResult {
  result: boolean;
  comment: string;
  changes: Mapping;
}

interface StateFunction {
  /** The arguments that it knows, beside `name` and those that every state takes. */
  takes: string[];
  run(name: string, args: Mapping, pillar: Mapping): Promise<StateResult>;
}

export function unchanged(result: boolean, comment: string): StateResult {
  return { result, comment, changes: {} };
}

function pretend(result: boolean, changed: boolean): StateFunction {
  const changes = changed ? { testing: { old: "Unchanged", new: "Something pretended to change" } } : {};
  return {
    takes: ["comment"],
    run: async (_name, args) => ({
      result,
      changes,
      comment: String(args.comment ?? (result ? "Success!" : "Failure!")),
    }),
  };
}

async function runCommand(name: string, args: Mapping): Promise<StateResult> {
  const ran = await runShell(name, args);
  return { result: ran.retcode === 0, comment: `Command "${name}" run`, changes: { ...ran } };
}

async function manageFile(name: string, args: Mapping, pillar: Mapping): Promise<StateResult> {
  if (!isAbsolute(name)) return unchanged(false, `Specified file ${name} is not an absolute path`);
  const contents = args.contents_pillar ? lookUp(pillar, String(args.contents_pillar)) : args.contents;
  if (args.contents_pillar && contents === undefined) {
    return unchanged(false, `Pillar ${args.contents_pillar} does not exist`);
  }
  if (args.makedirs) mkdirSync(dirname(name), { recursive: true });
  if (!existsSync(dirname(name))) return unchanged(false, "Parent directory not present");
  const old = await readIfPresent(name);
  const text =
    contents === undefined
      ? (old ?? "")
      : [contents]
          .flat()
          .join("\n")
          .replace(/([^\n])$/, "$1\n");
  const mode = args.mode === undefined ? undefined : Number.parseInt(String(args.mode), 8);
  const changes: Mapping = {};
  if (text !== old) {
    writeFileSync(name, text, { mode });
    changes.diff = old === undefined ? "New file" : "Replace text file";
  }
  if (mode !== undefined && (statSync(name).mode & 0o7777) !== mode) {
    chmodSync(name, mode);
    changes.mode = mode.toString(8).padStart(4, "0");
  }
  const verdict = Object.keys(changes).length > 0 ? "updated" : "is in the correct state";
  return { result: true, comment: `File ${name} ${verdict}`, changes };
}

export const STATE_FUNCTIONS = new Map<string, StateFunction>([
  ["test.nop", pretend(true, false)],
  ["test.succeed_without_changes", pretend(true, false)],
  ["test.succeed_with_changes", pretend(true, true)],
  ["test.fail_without_changes", pretend(false, false)],
  ["test.fail_with_changes", pretend(false, true)],
  ["cmd.run", { takes: ["cwd", "env", "stdin"], run: runCommand }],
  ["file.managed", { takes: ["contents", "contents_pillar", "makedirs", "mode"], run: manageFile }],
]);
