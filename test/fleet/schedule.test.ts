import fc from "fast-check";
import { expect, test } from "vitest";
import { schedule } from "../../src/fleet/run/schedule.js";

const node = fc.record({
  needs: fc.array(fc.nat(), { maxLength: 3 }),
  fails: fc.integer({ min: 0, max: 4 }).map((roll) => roll === 0),
  ticks: fc.nat(4),
  order: fc.nat(),
});

test("nothing starts early, the pool's size holds, and every machine ends in one outcome", async () => {
  const property = fc.asyncProperty(
    fc.array(node, { maxLength: 25 }),
    fc.integer({ min: 1, max: 6 }),
    fc.option(fc.nat(25)),
    async (nodes, poolSize, interruptAt) => {
      const requires = (task) =>
        nodes.indexOf(task) === 0 ? [] : task.needs.map((pick) => nodes[pick % nodes.indexOf(task)]);
      const interrupt = new AbortController();
      const outcomes = new Map(nodes.map((task) => [task, []]));
      let [running, started, most] = [0, 0, 0];
      await schedule({
        tasks: nodes.toSorted((a, b) => a.order - b.order),
        requires,
        poolSize,
        signal: interrupt.signal,
        async attempt(task) {
          expect(interrupt.signal.aborted).toBe(false);
          for (const needed of requires(task)) expect(outcomes.get(needed)).toEqual(["ok"]);
          most = Math.max(most, ++running);
          if (started++ === interruptAt) interrupt.abort();
          for (let tick = 0; tick < task.ticks; tick++) await new Promise(setImmediate);
          running--;
          outcomes.get(task).push(task.fails ? "failed" : "ok");
          return !task.fails;
        },
        skip(task, failed) {
          expect(failed.length > 0 || interrupt.signal.aborted).toBe(true);
          for (const cause of failed) expect(["failed", "skipped"]).toContain(outcomes.get(cause)[0]);
          outcomes.get(task).push("skipped");
        },
      });
      expect(most).toBeLessThanOrEqual(poolSize);
      for (const outcome of outcomes.values()) expect(outcome).toHaveLength(1);
    },
  );
  await fc.assert(property, { seed: 5, numRuns: 300 });
});

test("a machine that another run holds gives its place to the next", async () => {
  const order = [];
  const attempt = async (task) => (order.push(task) === 1 ? "busy" : true);
  await schedule({
    tasks: ["held", "free"],
    requires: () => [],
    poolSize: 1,
    attempt,
    skip() {},
    signal: new AbortController().signal,
  });
  expect(order).toEqual(["held", "free", "held"]);
});
