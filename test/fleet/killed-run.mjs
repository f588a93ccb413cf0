// Applies a map, and kills itself the moment that a step starts or ends.
import { openSaltern } from "../../dist/index.js";

const [configDir, map, type, step] = process.argv.slice(2);
const reporter = (event) => event.type === type && event.step === step && process.kill(process.pid, "SIGKILL");
await (await openSaltern({ configDir, reporter })).create({ map });
