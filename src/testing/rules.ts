import assert from "node:assert/strict";
import { isMapping, type Mapping, mergeDeep } from "../common/data.js";
import type { CreateRequest, DriverDefinition, Journal, Labels, Machine } from "../drivers/driver.js";
import { DriverBench, MemoryJournal } from "./bench.js";

export interface RuleContext {
  definition: DriverDefinition;
  settings: Mapping;
  faultySettings?: Mapping;
  refusedSettings?: Mapping;
  copy?(machine: Machine): Promise<unknown>;
  bench: DriverBench;
  stateDir: string;
  /** A request for a machine of a new name. It is rolled back after the case. */
  request(labels?: Labels): Promise<CreateRequest>;
  /** This case's machines that are not gone. */
  live(): Promise<Machine[]>;
  assertNoSecret(shown: unknown): void;
}

const SUMMARY_FIELDS = ["id", "image", "size", "state", "private_ips", "public_ips"];
const AWKWARD_LABELS = {
  profile: "Web tier_2.größe",
  minionId: "Web_1.example.com",
  fleet: "0123456789abcdef",
  expires: 4_102_444_800,
  created: 1_700_000_000,
};

async function assertLive({ live }: RuleContext, expected: Machine[], message: string): Promise<void> {
  const ids = (machines: Machine[]): string[] => machines.map(({ id }) => id).sort();
  assert.deepEqual(ids(await live()), ids(expected), message);
}

/** Gives `"skipped"` if the subject lacks what it needs. */
export type Rule = (context: RuleContext) => Promise<unknown>;

export const RULES: Record<string, Rule> = {
  async "a provider names the same account each time it is opened"({ bench }) {
    const account = await bench.account();
    await bench.reopen();
    assert.ok(typeof account === "string" && account !== "", "account must be text");
    assert.equal(await bench.account(), account);
  },

  async "check tells good settings from faulty ones, and makes nothing"(context) {
    const { bench, faultySettings } = context;
    const { spec } = await context.request();
    assert.deepEqual(await bench.driver.check(spec, bench.signal), []);
    if (faultySettings) {
      const problems = await bench.driver.check(await bench.spec(spec.name, faultySettings), bench.signal);
      assert.ok(problems.length > 0, "check found no fault with faultySettings");
      for (const { code, message } of problems) assert.ok(code && message, "a problem needs a code and a message");
    }
    await assertLive(context, [], "check made a machine");
  },

  async "a new machine runs, can be reached, and is listed with its labels by a later run"({ bench, request, live }) {
    const asked = await request(AWKWARD_LABELS);
    const made = await bench.create(asked);
    await bench.reopen();
    const listed = await live();
    assert.equal(listed.length, 1, "the machine must be listed once");
    for (const machine of [made, ...listed]) {
      const { id, name, phase, labels, summary, details, publicIps, privateIps } = machine;
      assert.equal(typeof id, "string", "id must be text");
      assert.deepEqual(
        { id, name, phase, labels },
        { id: made.id, name: asked.spec.name, phase: "running", labels: asked.labels },
      );
      for (const field of SUMMARY_FIELDS) assert.ok(field in summary, `summary lacks ${field}`);
      assert.ok(isMapping(details), "details must be a mapping");
      assert.ok(Array.isArray(publicIps) && Array.isArray(privateIps), "publicIps and privateIps must be lists");
      const { host, saltAddress, usernames } = bench.driver.access(machine, asked.spec);
      assert.ok(host && saltAddress && Array.isArray(usernames), "access needs host, saltAddress and usernames");
    }
  },

  async "one token makes one machine, whichever run asks and whatever it remembers"(context) {
    const { bench } = context;
    const asked = await context.request();
    const made = await bench.create(asked);
    for (const journal of [asked.journal, new MemoryJournal()]) {
      await bench.reopen();
      const again = await bench.create({ ...asked, journal, resumed: true });
      assert.equal(again.id, made.id, "the same token gave another machine");
    }
    await assertLive(context, [made], "the same token made a second machine");
  },

  async "machines made side by side are distinct, and destroy takes only its own"(context) {
    const { bench } = context;
    const [doomed, other] = [await context.request(), await context.request()];
    const [machine, spared] = await Promise.all([bench.create(doomed), bench.create(other)]);
    await assertLive(context, [machine, spared], "both machines must be listed");
    await bench.reopen();
    const { output, leftBehind } = await bench.undo(doomed, { machine, rollback: false });
    assert.ok(isMapping(output), "output must be a mapping");
    assert.deepEqual(leftBehind, []);
    await assertLive(context, [spared], "only the other machine may stay");
    const again = await bench.undo(doomed, { machine, rollback: false });
    assert.deepEqual(again.leftBehind, [], "a machine that is already gone counts as destroyed");
  },

  async "a machine with no record can be destroyed"(context) {
    const { bench } = context;
    const asked = await context.request();
    const machine = await bench.create(asked);
    await bench.reopen();
    await bench.undo(asked, { machine, token: undefined, journal: new MemoryJournal(), rollback: false });
    await assertLive(context, [], "the machine stayed");
  },

  async "rollback finds a machine by its token, and by no other"(context) {
    const { bench } = context;
    const [asked, unsent] = [await context.request(), await context.request()];
    const machine = await bench.create(asked);
    await bench.reopen();
    assert.deepEqual((await bench.undo({ ...unsent, spec: asked.spec })).leftBehind, []);
    await bench.undo(asked, { keepMachine: true });
    await assertLive(context, [machine], "another token, or keepMachine, took the machine");
    assert.deepEqual((await bench.undo(asked)).leftBehind, []);
    await assertLive(context, [], "the machine stayed");
    assert.deepEqual(asked.journal.resources, [], "what is removed must leave the journal");
  },

  async "a destroy that was meant for another machine, or for one that is gone, removes no live one"(context) {
    const { bench } = context;
    const [asked, earlier] = [await context.request(), await context.request()];
    const [machine, gone] = [await bench.create(asked), await bench.create(earlier)];
    await bench.undo(earlier, { machine: gone, machineId: gone.id, rollback: false });
    await bench.reopen();
    const { driver, signal } = bench;
    const { location } = machine;
    const requests = [
      { journal: asked.journal },
      { journal: asked.journal, machineId: machine.id, keepData: true },
      { journal: new MemoryJournal(), machineId: gone.id, token: asked.labels.token },
    ];
    // It may refuse, or do nothing.
    for (const how of requests)
      await Promise.allSettled([driver.destroy({ location, rollback: true, signal, ...how })]);
    await assertLive(context, [machine], "a live machine was removed");
    const { leftBehind, kept = [] } = await bench.undo(asked, { machine, machineId: machine.id, keepData: true });
    assert.deepEqual(leftBehind, []);
    for (const line of kept) assert.match(line, /^\S.* \S+: \S/, "what is kept needs its kind, its id and the reason");
    await assertLive(context, [], "the machine stayed");
  },

  async "get, locationOf, observe, retag and relabel, if offered, agree with the listing"(context) {
    const { bench, live } = context;
    const asked = await context.request(AWKWARD_LABELS);
    const { spec, journal } = asked;
    const machine = await bench.create(asked);
    await bench.reopen();
    const { driver, signal } = bench;
    await driver.afterLogin?.(machine, journal, signal);
    const location = driver.locationOf?.(spec.settings);
    if (location !== undefined) assert.equal(location, machine.location, "locationOf must give Machine.location");
    const found = driver.get ? await driver.get(machine.id, machine.location, signal) : machine;
    assert.deepEqual([found?.id, found?.labels], [machine.id, asked.labels], "get must find it, with its labels");

    await driver.retag?.(machine, spec, spec.settings, signal);
    for (const [key, value] of Object.entries((await driver.observe?.(machine, spec, signal)) ?? {})) {
      if (spec.settings[key] !== undefined) assert.deepEqual(value, spec.settings[key], `observe misspells ${key}`);
    }
    if (driver.relabel) {
      const { fleet: _removed, expires = 0, ...others } = asked.labels;
      const changed = { minionId: "other.example.com", expires: expires + 60 };
      await driver.relabel(machine, { ...changed, fleet: undefined }, signal);
      assert.deepEqual((await live())[0]?.labels, { ...others, ...changed });
    }
    await bench.undo(asked, { machine, rollback: false });
    const after = await driver.get?.(machine.id, machine.location, signal);
    assert.equal(after?.phase ?? "gone", "gone", "get must not show a destroyed machine as live");
  },

  async "a copy with a machine's tags, if `copy` is given, has no labels and is never taken for it"(context) {
    const { bench, copy, live } = context;
    if (!copy) return "skipped";
    const asked = await context.request(AWKWARD_LABELS);
    const original = await bench.create(asked);
    await copy(original);
    await bench.reopen();
    const copies = (await live()).filter(({ id }) => id !== original.id);
    try {
      assert.deepEqual(
        copies.map(({ labels }) => labels),
        [{}],
        "the copy must be listed, with no labels",
      );
      assert.equal((await bench.create({ ...asked, journal: new MemoryJournal(), resumed: true })).id, original.id);
      await bench.undo(asked, { journal: new MemoryJournal() });
      await bench.undo(asked);
      await assertLive(context, copies, "a rollback must take the original, and never the copy");
      assert.deepEqual((await live())[0]?.labels, {}, "the copy took the labels of a machine that is gone");
    } finally {
      for (const machine of copies) {
        await bench.driver.destroy({ machine, rollback: false, journal: new MemoryJournal(), signal: bench.signal });
      }
    }
  },

  async "a create that is interrupted can be taken up again, and rolled back"(context) {
    const { bench } = context;
    const asked = await context.request();
    const interrupt = new AbortController();
    // A first entry usually comes before anything is made, so the interrupt waits for the second.
    let entries = 0;
    const journal: Journal = {
      get resources() {
        return asked.journal.resources;
      },
      remove: (resource) => asked.journal.remove(resource),
      async add(resource) {
        await asked.journal.add(resource);
        if (++entries > 1) interrupt.abort(new Error("interrupted"));
      },
    };
    await bench.create({ ...asked, journal, signal: interrupt.signal }).catch((error) => {
      if (!interrupt.signal.aborted) throw error;
    });
    await bench.reopen();
    await assertLive(context, [await bench.create({ ...asked, resumed: true })], "there must be just one machine");
    assert.deepEqual((await bench.undo(asked)).leftBehind, []);
    await assertLive(context, [], "the machine stayed");
  },

  async "catalogs are mappings, and stop and start, if offered, wait for their result"({ bench, request, live }) {
    for (const kind of ["images", "sizes", "locations"] as const) {
      assert.ok(isMapping(await bench.driver.catalog(kind, bench.signal)), `${kind} must be a mapping`);
    }
    const { actions, functions } = bench.driver;
    assert.ok(isMapping(actions) && isMapping(functions), "actions and functions must be mappings");
    if (!actions.stop || !actions.start) return;
    await actions.stop(await bench.create(await request()), {}, bench.signal);
    const [stopped] = await live();
    assert.equal(stopped?.phase, "stopped");
    await actions.start(stopped, {}, bench.signal);
    assert.equal((await live())[0]?.phase, "running");
  },

  async "a cloud that refuses, if refusedSettings are given, is not taken for an empty one"(context) {
    const { definition, settings, refusedSettings, stateDir, bench } = context;
    if (!refusedSettings) return "skipped";
    const machine = await bench.create(await context.request());
    const refused = await DriverBench.open({ definition, stateDir, settings: mergeDeep(settings, refusedSettings) });
    const destroy = { machine, rollback: false, journal: new MemoryJournal(), signal: bench.signal };
    const failure = (error: unknown): true => {
      context.assertNoSecret([error, refused.events]);
      return true;
    };
    try {
      await assert.rejects(refused.live(), failure, "list must throw");
      const { get } = refused.driver;
      if (get)
        await assert.rejects(
          get.call(refused.driver, machine.id, machine.location, bench.signal),
          failure,
          "get must throw",
        );
      await assert.rejects(refused.driver.destroy(destroy), failure, "destroy must throw");
    } finally {
      await refused.close();
    }
    await assertLive(context, [machine], "the machine went");
  },
};
