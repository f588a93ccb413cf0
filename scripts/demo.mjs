// `npm run demo`: installs the dependencies if need be, builds, and runs `saltern demo`.
import "./set-up.mjs";

const { bundle } = await import("./bundle.mjs");
await bundle();

// In this process, so that the signals which npm passes on reach the demo.
process.argv.splice(2, 0, "demo");
await import("../dist/cli.js");
