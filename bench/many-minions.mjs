// Runs a stand-in minion for each configuration folder that it is given, all in one process. `fleet.mjs` bundles it.
import { runMinion } from "../src/sandbox/minion/daemon.ts";
import { loadOptions } from "../src/sandbox/options.ts";

await Promise.all(process.argv.slice(2).map((dir) => runMinion(loadOptions("minion", dir), () => {})));
