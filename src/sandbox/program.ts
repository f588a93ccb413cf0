import { messageOf } from "../common/errors.js";
import { Exit, versionLine } from "./exit.js";
import { reportStart } from "./processes.js";

/** Runs the command that the process's first argument names, and exits as Salt's commands do when it fails. */
export async function runProgram(commands: Record<string, (args: string[]) => Promise<void>>): Promise<void> {
  const [name = "", ...args] = process.argv.slice(2);
  try {
    const command = Object.hasOwn(commands, name) ? commands[name] : undefined;
    if (!command) throw new Exit(64, `Usage: sandbox.js ${Object.keys(commands).join("|")} [ARG...]`);
    if (args.includes("--version")) console.log(versionLine(name));
    else await command(args);
  } catch (error) {
    await reportStart({ error: messageOf(error) });
    // Open connections must not keep a failed command alive, and its output must not be cut short.
    await new Promise((flushed) => process.stdout.write("", flushed));
    process.stderr.write(`${messageOf(error)}\n`, () => process.exit(error instanceof Exit ? error.exitCode : 1));
  }
}
