import { isMapping } from "../../common/data.js";
import { SalternError, sentence } from "../../common/errors.js";
import { tailOf } from "../../common/lines.js";
import { mask } from "../../common/secrets.js";
import type { SaltReturn } from "../../master/master.js";
import { parsePythonJson } from "../../master/python-json.js";
import { sh } from "../../ssh/quote.js";
import { isMasterless } from "../intent.js";
import { asRoot, FIND_SALT } from "../shell.js";
import type { SaltHost } from "./context.js";
import { faultIn } from "./salt-answer.js";
import { type CommandOptions, withEnvironment } from "./shell.js";

export interface SaltRequest extends CommandOptions {
  fun: string;
  /** All that follows our own options on salt-call's command line, the function included. */
  words: string[];
}

export interface SaltAnswer extends SaltReturn {
  /** Its log, and whatever a module printed. Not yet masked. */
  log: string;
}

const NO_SALT = 127;
const ANSWER = /\{"local": ?\{/;

/** Arguments travel on stdin, as they may be secret. Salt then forgets the options on its command line. */
function scriptFor({ spec }: SaltHost, words: string[]): string {
  const config = ["-c", spec.settings.minion_config_dir];
  const options = [
    ...config,
    "--out=json",
    "--out-indent=-1",
    "--metadata",
    ...(isMasterless(spec) ? ["--local"] : []),
  ];
  const call = sh`printf '%s\n' ${[...options, ...words]} | salt-call ${config} --args-stdin`;
  return [FIND_SALT, `command -v salt-call >/dev/null || exit ${NO_SALT}`, call].join("\n");
}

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

function notAvailable({ spec }: SaltHost, words: string): SalternError {
  const fix = isMasterless(spec)
    ? "Check the name. A custom module belongs in _modules, in a folder of file_roots."
    : "Check the name. A custom module belongs in _modules on the master.";
  return new SalternError("function-not-available", mask(words).trim(), { fix });
}

/** Runs one function in a new process of the host's own Salt. Throws if the function did not return. */
export async function saltCall(target: SaltHost, request: SaltRequest): Promise<SaltAnswer> {
  const { fun, words, subject, env, timeout } = request;
  const host = await target.host();
  const script = withEnvironment(scriptFor(target, words), env);
  const { code, stdout, stderr } = await host.run(script, asRoot(target, subject, timeout));
  if (code === NO_SALT && stderr.trim() === "") {
    throw new SalternError("no-salt", `${target.spec.name} has no Salt: salt-call was not found on ${host.label}.`, {
      fix: "Install Salt there first, as a profile of the saltify driver does.",
    });
  }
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
