import type { Reporter } from "vitest/node";

/** Adds to the summary why tests were skipped. `testWith` puts the reason in the test's name. */
export const skipReporter: Reporter = {
  onTestRunEnd(modules) {
    const counts = new Map<string, number>();
    for (const test of modules.flatMap((module) => [...module.children.allTests("skipped")])) {
      const reason = /\[(needs [^\]]+)\]/.exec(test.fullName)?.[1];
      if (reason) counts.set(reason, (counts.get(reason) ?? 0) + 1);
    }
    for (const [reason, count] of counts) console.log(`    Skipped  ${count}: ${reason}`);
  },
};
