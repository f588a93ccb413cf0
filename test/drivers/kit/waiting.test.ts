import { setMaxListeners } from "node:events";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { commaList, required, trueOrFalse, wholeNumber } from "../../../src/drivers/kit/arguments.js";
import { AskOnce } from "../../../src/drivers/kit/ask-once.js";
import { CloudError } from "../../../src/drivers/kit/errors.js";
import { Pacer } from "../../../src/drivers/kit/pace.js";
import { SharedPoll } from "../../../src/drivers/kit/poll.js";
import { retryAfterMs, retrying } from "../../../src/drivers/kit/retry.js";

const { signal } = new AbortController();
setMaxListeners(0, signal);
beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

/** Runs the clock until nothing is pending; gives the result or the error, and the time that it took. */
async function settle(work) {
  const start = performance.now();
  const outcome = work.then(
    (value) => ({ value, ms: performance.now() - start }),
    (error) => ({ error, ms: performance.now() - start }),
  );
  await vi.runAllTimersAsync();
  return outcome;
}

const many = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

describe("retrying", () => {
  const failing = (times, failure) =>
    vi.fn(async (attempt) => {
      if (attempt <= times) throw new CloudError("cloud", `failure ${attempt}`, failure);
      return "done";
    });

  test("a transient failure is retried until it passes", async () => {
    const { value } = await settle(retrying(failing(4, { transient: true }), { timeoutMs: 60_000, signal }));
    expect(value).toBe("done");
  });

  test("what cannot succeed is asked once", async () => {
    const attempt = failing(9, {});
    const { error } = await settle(retrying(attempt, { timeoutMs: 60_000, signal }));
    expect([error.message, attempt.mock.calls.length]).toEqual(["failure 1", 1]);
  });

  test("the deadline ends it with the cloud's last word", async () => {
    const attempt = failing(1000, { transient: true });
    const { error, ms } = await settle(retrying(attempt, { timeoutMs: 30_000, signal }));
    expect(error.message).toBe(`failure ${attempt.mock.calls.length}`);
    expect(ms).toBeCloseTo(30_000, -2);
  });

  test("retry-after is waited out, unless it lies past the deadline", async () => {
    const told = { transient: true, retryAfterMs: retryAfterMs("20") };
    expect((await settle(retrying(failing(1, told), { timeoutMs: 60_000, signal }))).ms).toBeGreaterThan(20_000);
    expect(await settle(retrying(failing(1, told), { timeoutMs: 5000, signal }))).toMatchObject({ ms: 0, error: {} });
    expect(retryAfterMs(new Date(Date.now() + 9000).toUTCString())).toBeGreaterThan(7000);
    expect(retryAfterMs("soon")).toBeUndefined();
  });

  test("a time that the cloud names is not lengthened from one attempt to the next", async () => {
    const { ms } = await settle(
      retrying(failing(8, { transient: true, retryAfterMs: 1000 }), { timeoutMs: 60_000, signal }),
    );
    expect(ms).toBeLessThan(8 * 1110);
  });

  test("an abort ends the pause", async () => {
    const stop = new AbortController();
    setTimeout(() => stop.abort(new Error("stopped")), 1000);
    const work = retrying(failing(1000, { transient: true }), { timeoutMs: 60_000, signal: stop.signal });
    expect(await settle(work)).toMatchObject({ error: { message: "stopped" }, ms: 1000 });
  });
});

describe("pacing", () => {
  test("1,000 calls take the time that the limit allows, and no more", async () => {
    const pacer = new Pacer({ burst: 5, perSecond: 2 });
    const { ms } = await settle(many(1000, () => pacer.turn(signal)));
    expect(ms).toBeGreaterThanOrEqual(497_500);
    expect(ms).toBeLessThan(498_000);
  });

  test("a cancelled call gives up its place", async () => {
    const pacer = new Pacer({ burst: 1, perSecond: 1 });
    const stop = new AbortController();
    await pacer.turn(signal);
    const cancelled = Promise.allSettled([pacer.turn(stop.signal), pacer.turn(stop.signal)]);
    const last = pacer.turn(signal);
    stop.abort();
    expect((await settle(last)).ms).toBe(1000);
    expect((await cancelled).map(({ status }) => status)).toEqual(["rejected", "rejected"]);
  });

  test("all calls hold off once the cloud objects", async () => {
    const pacer = new Pacer({ burst: 100, perSecond: 10 });
    pacer.holdOff(3000);
    expect((await settle(pacer.turn(signal))).ms).toBeGreaterThanOrEqual(3000);
  });
});

describe("shared polling", () => {
  function cloudReadyAfter(ms) {
    const ready = performance.now() + ms;
    const look = vi.fn(async (keys) => new Map(performance.now() >= ready ? keys.map((key) => [key, key]) : []));
    return { look, poll: new SharedPoll(look) };
  }
  const wait = (poll, key, options = {}) => poll.until(key, key, (it) => it, { timeoutMs: 60_000, signal, ...options });

  test("100 machines share each poll, and the polls back off", async () => {
    const { look, poll } = cloudReadyAfter(30_000);
    const { value } = await settle(many(100, (index) => wait(poll, `m${index}`)));
    expect(value[99]).toBe("m99");
    expect(look.mock.calls.length).toBeLessThan(16);
  });

  test("a quick machine is seen quickly", async () => {
    expect((await settle(wait(cloudReadyAfter(300).poll, "m"))).ms).toBeLessThan(600);
  });

  test("one machine's timeout or abort leaves the others waiting", async () => {
    const { poll } = cloudReadyAfter(9000);
    const stop = new AbortController();
    setTimeout(() => stop.abort(new Error("stopped")), 500);
    const waits = [wait(poll, "a", { timeoutMs: 2000 }), wait(poll, "b", { signal: stop.signal }), wait(poll, "c")];
    const { value } = await settle(Promise.allSettled(waits));
    expect(value.map((one) => one.value ?? one.reason.message)).toEqual([
      "Gave up after 2 s of waiting for a.",
      "stopped",
      "c",
    ]);
  });

  test("a failure to ask is not taken for absence", async () => {
    const poll = new SharedPoll(() => Promise.reject(new Error("down")));
    expect((await settle(poll.once("m", signal))).error.message).toBe("down");
  });
});

describe("asking once", () => {
  test("machines share an answer, and a failure is asked again", async () => {
    const once = new AskOnce();
    const ask = vi.fn().mockRejectedValueOnce(new Error("down")).mockResolvedValue("yes");
    await expect(once.answer(["q"], signal, ask)).rejects.toThrow("down");
    expect(await many(3, () => once.answer(["q"], signal, ask))).toEqual(["yes", "yes", "yes"]);
    expect(ask).toHaveBeenCalledTimes(2);
  });

  test("cancelling the first to ask does not fail the second", async () => {
    const once = new AskOnce();
    const stop = new AbortController();
    const hang = () => new Promise((_, reject) => stop.signal.addEventListener("abort", reject));
    const both = Promise.allSettled([once.answer(["q"], stop.signal, hang), once.answer(["q"], signal, async () => 1)]);
    stop.abort();
    expect(await both).toMatchObject([{ status: "rejected" }, { value: 1 }]);
  });
});

test("arguments are demanded by name and checked by kind", () => {
  expect(() => required({ a: "1", b: "" }, "a", "b", "c")).toThrow("Add b=VALUE c=VALUE");
  expect(() => wholeNumber({ size: "1.5" }, "size")).toThrow('size must be a whole number, not "1.5"');
  expect(() => trueOrFalse({ on: "maybe" }, "on")).toThrow("true or false");
  expect([trueOrFalse({ on: "False" }, "on"), commaList({ ids: "a, b," }, "ids")]).toEqual([false, ["a", "b"]]);
});

test("retries go ahead of new calls, and in their own order", async () => {
  const pacer = new Pacer({ burst: 1, perSecond: 200 });
  pacer.holdOff(50);
  const order = [];
  const { signal } = new AbortController();
  const calls = ["new", "retry 1", "retry 2"];
  for (const name of calls) void pacer.turn(signal, name !== "new").then(() => order.push(name));
  await vi.runAllTimersAsync();
  expect(order).toEqual(["retry 1", "retry 2", "new"]);
});
