// The sandbox's one program: `node sandbox.js COMMAND [ARG...]`. Each command loads only its own code.
import { runProgram } from "./program.js";

const daemons = () => import("./commands/daemons.js");

await runProgram({
  "salt-master": async (args) => (await daemons()).masterCommand(args),
  "salt-minion": async (args) => (await daemons()).minionCommand(args),
  "salt-syndic": async (args) => (await daemons()).syndicCommand(args),
  salt: async (args) => (await import("./commands/salt.js")).saltCommand(args),
  "salt-call": async (args) => (await import("./commands/salt-call.js")).saltCallCommand(args),
  "salt-key": async (args) => (await import("./commands/salt-key.js")).saltKeyCommand(args),
  "check-real": async (args) => (await import("./commands/check-real.js")).checkRealCommand(args),
  sshd: async (args) => (await import("./sshd.js")).sshdCommand(args),
});
