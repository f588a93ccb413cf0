// The stand-in's salt-api, which only the tests use: `node salt-api.mjs salt-api [ARG...]`.
import { runDaemon } from "../../../src/sandbox/commands/daemons.js";
import { runProgram } from "../../../src/sandbox/program.js";
import { startApi } from "./server.js";

await runProgram({
  "salt-api": (args) =>
    runDaemon(args, {
      name: "salt-api",
      role: "master",
      files: ({ root_dir }) => [`${root_dir}/var/run/salt-api.pid`, `${root_dir}/var/log/salt/api`],
      start: startApi,
    }),
});
