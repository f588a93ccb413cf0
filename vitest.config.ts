import { defineConfig } from "vitest/config";
import { SlowestFirst } from "./test/lab/sequencer.js";
import { labPath } from "./test/lab/servers.mjs";
import { skipReporter } from "./test/lab/skip-reporter.js";

// Files named *.real.ts are slow, and run only when they are asked for by name, as `npm run test:real` does.
const asked = process.argv.some((word) => word.endsWith(".real.ts")) ? ["test/**/*.real.ts"] : [];
const report = process.env.SALTERN_LAB_REPORT;

export default defineConfig({
  resolve: { alias: { "saltern/driver-kit": `${import.meta.dirname}/src/drivers/kit/index.ts` } },
  test: {
    include: ["test/**/*.test.ts", ...asked],
    testTimeout: 240_000,
    hookTimeout: 240_000,
    // Most tests wait on other processes, so more workers than cores still pays.
    maxWorkers: 6,
    sequence: { sequencer: SlowestFirst },
    globalSetup: "test/lab/global-setup.mjs",
    reporters: ["default", skipReporter, ...(report ? [["json", { outputFile: report }]] : [])],
    env: {
      PATH: labPath(),
      SSH_AUTH_SOCK: "",
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_ACCESS_KEY_ID: "testing",
      AWS_SECRET_ACCESS_KEY: "testing-secret",
      AWS_ENDPOINT_URL: "http://127.0.0.1:9",
    },
  },
});
