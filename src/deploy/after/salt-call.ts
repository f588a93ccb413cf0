import { isMapping } from "../../common/data.js";
import { SalternError, sentence } from "../../common/errors.js";
import { tailOf } from "../../common/lines.js";
import { mask } from "../../common/secrets.js";
import type { SaltReturn } from "../../master/master.js";
import { parsePythonJson } from "../../master/python-json.js";
import type { HostContext } from "../context.js";
import { isMasterless } from "../intent.js";
import { platformOf } from "../platform/index.js";
import type { CommandOptions } from "../platform/platform.js";
import { faultIn } from "./salt-answer.js";

export interface SaltRequest extends CommandOptions {
  fun: string;
  /** All that follows our own options on salt-call's command line, the function included. */
  words: string[];
}

export interface SaltAnswer extends SaltReturn {
  /** Its log, and whatever a module printed. Not yet masked. */
  log: string;
}

const ANSWER = /\{"local": ?\{/;

/** Sets the answer apart from what a module may have printed around it. */
function splitOutput(stdout: string): { answer: unknown; printed: string } {
  const lines = stdout.split("\n");
  const index = lines.findLastIndex((line) => ANSWER.test(line));
  const line = lines[index];
  if (line === undefined) return { answer: undefined, printed: stdout };
  const start = line.search(ANSWER);
  const parsed = parsePythonJson(line.slice(start));
  return { answer: isMapping(parsed) && parsed.local, printed: lines.with(index, line.slice(0, start)).join("\n") };
}

function notAvailable({ spec }: HostContext, words: string): SalternError {
  const fix = isMasterless(spec)
    ? "Check the name. A custom module belongs in _modules, in a folder of file_roots."
    : "Check the name. A custom module belongs in _modules on the master.";
  return new SalternError("function-not-available", mask(words).trim(), { fix });
}

/** Runs one function in a new process of the host's own Salt. Throws if the function did not return. */
export async function saltCall(target: HostContext, request: SaltRequest): Promise<SaltAnswer> {
  const { fun, words, subject } = request;
  const options = ["--out=json", "--out-indent=-1", "--metadata", ...(isMasterless(target.spec) ? ["--local"] : [])];
  const result = await platformOf(target).saltCall([...options, ...words], request);
  if (!result) {
    const { label } = await target.host(target.signal);
    throw new SalternError("no-salt", `${target.spec.name} has no Salt: salt-call was not found on ${label}.`, {
      fix: "Install Salt there first, as a profile of the saltify driver does.",
    });
  }
  const { code, stdout, stderr } = result;
  const { answer, printed } = splitOutput(stdout);
  const log = `${printed}\n${stderr}`;
  if (isMapping(answer) && typeof answer.retcode === "number") {
    return { value: answer.return, retcode: answer.retcode || code, log };
  }
  // For the start of another function's name, Salt answers with documentation and no return code.
  if (isMapping(answer)) throw notAvailable(target, `'${fun}' is not available.`);
  const missing = stderr.indexOf(`'${fun}' is not available`);
  const unloaded = stderr.search(/^(Module )?'[\w-]+' (is not available|__virtual__ returned False)/m);
  if (missing >= 0 || unloaded >= 0) throw notAvailable(target, stderr.slice(Math.max(missing, unloaded)));
  throw new SalternError("salt-call-failed", `${sentence(subject)} failed: salt-call exited ${code} with no answer.`, {
    output: tailOf(log),
  });
}

export function saltFailed(subject: string, fault: string): SalternError {
  const [first = "", ...rest] = mask(fault).split("\n");
  const cause = first.length > 400 ? `${first.slice(0, 400)}...` : first;
  return new SalternError("salt-failed", `${sentence(subject)} failed: ${cause}`, { output: tailOf(rest.join("\n")) });
}

/** Throws unless the answer, as well as the return code, shows success. */
export function demandSuccess({ fun, subject }: Pick<SaltRequest, "fun" | "subject">, answer: SaltReturn): void {
  const fault = faultIn(fun, answer);
  if (fault !== undefined) throw saltFailed(subject, fault);
}
