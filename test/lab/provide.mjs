// `node test/lab/provide.mjs NAME...` installs servers ahead of the tests. What it cannot install, they report.
import { provide } from "./servers.mjs";

provide(process.argv.slice(2));
