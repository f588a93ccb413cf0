// `node test/lab/run.mjs [vitest arguments]`: builds, then runs the tests in the lab.
import { inLab } from "./lab.mjs";
import { CHECKOUT } from "./servers.mjs";
import { build, VITEST } from "./vitest.mjs";

process.chdir(CHECKOUT);
build();
process.exitCode = await inLab([...VITEST, ...process.argv.slice(2)]);
