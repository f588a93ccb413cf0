// `node scripts/build.mjs [main|sandbox]`: the quick build, of one target or of both.
import { bundle } from "./bundle.mjs";

await bundle(process.argv.length > 2 ? process.argv.slice(2) : undefined);
