import { text } from "node:stream/consumers";
import { Exit } from "../exit.js";
import type { Job } from "../job.js";
import { type Published, publish } from "../master/client.js";
import { loadOptions } from "../options.js";
import { jobArguments, parseFlags } from "./arguments.js";
import { type OutputFlags, print } from "./print.js";

const NO_RETURN = new Exit(2, "ERROR: No return received");

/** Without `--static`, Salt prints a document for each minion, and only then do failures reach the exit code. */
function printSilent({ minions, returns }: Published, flags: OutputFlags & { "hide-timeout"?: boolean }): void {
  if (minions.length === 0) throw NO_RETURN;
  const shown = minions.filter((id) => returns.has(id) || !flags["hide-timeout"]);
  for (const id of shown) if (!returns.has(id)) print({ [id]: "Minion did not return. [No response]" }, flags);
  if (shown.some((id) => returns.get(id)?.retcode !== 0)) {
    throw new Exit(1, "ERROR: Minions returned with non-zero exit code");
  }
}

async function withStdin(args: string[]): Promise<string[]> {
  if (!args.includes("--args-stdin")) return args;
  const lines = (await text(process.stdin)).replace(/\n$/, "").split("\n");
  return [...args.filter((arg) => arg !== "--args-stdin"), ...lines];
}

export async function saltCommand(args: string[]): Promise<void> {
  const { values, positionals } = parseFlags(await withStdin(args), {
    static: { type: "boolean", short: "s" },
    timeout: { type: "string", short: "t" },
    list: { type: "boolean", short: "L" },
    grain: { type: "boolean", short: "G" },
    compound: { type: "boolean", short: "C" },
    pcre: { type: "boolean", short: "E" },
    async: { type: "boolean" },
    "show-jid": { type: "boolean" },
    "hide-timeout": { type: "boolean" },
  });
  const [target, fun, ...words] = positionals;
  if (target === undefined || fun === undefined) throw new Exit(64, "Usage: salt [options] TARGET FUNCTION [ARG...]");
  const options = loadOptions("master", values["config-dir"]);
  const job: Job = { tgt: target, tgt_type: values.grain ? "grain" : "glob", fun, arg: jobArguments(words) };
  if (values.list) Object.assign(job, { tgt: target.split(/[, ]+/), tgt_type: "list" });
  if (values.compound) job.tgt_type = "compound";
  if (values.pcre) job.tgt_type = "pcre";
  const timeoutMs = Number(values.timeout ?? options.timeout ?? 5) * 1000;
  if (!(timeoutMs >= 0)) throw new Exit(2, `The timeout should be a number of seconds, not "${values.timeout}".`);
  const published = await publish(options, job, values.async ? undefined : timeoutMs, {
    onSent: (jid) => values["show-jid"] && !values.async && !values.static && console.log(`jid: ${jid}`),
    onReturn: (id, answer) => values.static || print({ [id]: answer.return }, values),
  });
  if (!published.jid) console.log("No minions matched the target. No command was sent, no jid was assigned.");
  if (values.async) return console.log(`Executed command with job ID: ${published.jid ?? 0}`);
  if (!values.static) return printSilent(published, values);
  print(Object.fromEntries([...published.returns].map(([id, answer]) => [id, answer.return])), values);
  if (published.returns.size === 0) throw NO_RETURN;
}
