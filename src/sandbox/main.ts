// The sandbox's one program: `node sandbox.js COMMAND [ARG...]`. Each command loads only its own code.
import { messageOf } from "../common/errors.js";
import { Exit, versionLine } from "./exit.js";
import { reportStart } from "./processes.js";

const [name = "", ...args] = process.argv.slice(2);

async function daemon(): Promise<void> {
  if (args.includes("-d") || args.includes("--daemon")) await (await import("./commands/detach.js")).detach(name, args);
  else await (await import("./commands/daemons.js")).daemonCommand(name, args);
}

const COMMANDS = new Map<string, () => Promise<void>>([
  ["salt-master", daemon],
  ["salt-minion", daemon],
  ["salt-syndic", daemon],
  ["salt-api", daemon],
  ["salt", async () => (await import("./commands/salt.js")).saltCommand(args)],
  ["salt-call", async () => (await import("./commands/salt-call.js")).saltCallCommand(args)],
  ["salt-key", async () => (await import("./commands/salt-key.js")).saltKeyCommand(args)],
  ["sshd", async () => (await import("./sshd.js")).sshdCommand(args)],
]);

try {
  const command = COMMANDS.get(name);
  if (!command) throw new Exit(64, `Usage: sandbox.js ${[...COMMANDS.keys()].join("|")} [ARG...]`);
  if (args.includes("--version")) console.log(versionLine(name));
  else await command();
} catch (error) {
  await reportStart({ error: messageOf(error) });
  // Open connections must not keep a failed command alive, and its output must not be cut short.
  await new Promise((flushed) => process.stdout.write("", flushed));
  process.stderr.write(`${messageOf(error)}\n`, () => process.exit(error instanceof Exit ? error.exitCode : 1));
}
