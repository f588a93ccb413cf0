// Another process on the same store. It takes [method, ...arguments] as messages, and answers each.
import { codeOf } from "../../src/common/errors.js";
import { openStore } from "../../src/store/open.js";
import type { Lock } from "../../src/store/store.js";

const store = await openStore(JSON.parse(process.argv[2]));
const { signal } = new AbortController();
let held: Lock & { heldBy?: string };

const methods = {
  async lock(name) {
    held = await store.tryLock(name, "20260101000000000002", signal);
    return held.heldBy ?? "taken";
  },
  save: (record) => held.save(record),
  async saveInTurn(records, times) {
    for (let n = 0; n < times; n++) await held.save(records[n % records.length]);
  },
  /** Adds one to the record's `count`, so many times. Two holders at once would lose an addition. */
  async count(record, times) {
    for (let done = 0; done < times; await new Promise((resolve) => setTimeout(resolve, Math.random() * 3))) {
      if ((await methods.lock(record.name)) !== "taken") continue;
      const { count = 0 } = (await store.get(record, signal)) ?? {};
      await held.save({ ...record, count: count + 1 });
      await held.release();
      done++;
    }
  },
};

process.on("message", ([method, ...args]) =>
  methods[method](...args).then(
    (value) => process.send({ value }),
    (error) => process.send({ error: codeOf(error) ?? String(error) }),
  ),
);
process.send({});
