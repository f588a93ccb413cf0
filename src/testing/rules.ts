import assert from "node:assert/strict";
import { isMapping, type Mapping, mergeDeep } from "../common/data.js";
import type { CreateRequest, DriverDefinition, Journal, Labels, Machine } from "../drivers/driver.js";
import { DriverBench, MemoryJournal } from "./bench.js";

export interface Trial {
  definition: DriverDefinition;
  settings: Mapping;
  faultySettings?: Mapping;
  refusedSettings?: Mapping;
  bench: DriverBench;
  stateDir: string;
  /** A request for a machine of a new name. It is rolled back after the trial. */
  request(labels?: Labels): Promise<CreateRequest>;
  /** This trial's machines that are not gone. */
  live(): Promise<Machine[]>;
  assertNoSecret(shown: unknown): void;
}

const SUMMARY_FIELDS = ["id", "image", "size", "state", "private_ips", "public_ips"];
const AWKWARD_LABELS = {
  profile: "Web tier_2.größe",
  minionId: "Web_1.example.com",
  fleet: "0123456789abcdef",
  expires: 4_102_444_800,
};

async function assertLive({ live }: Trial, expected: Machine[], message: string): Promise<void> {
  const ids = (machines: Machine[]): string[] => machines.map(({ id }) => id).sort();
  assert.deepEqual(ids(await live()), ids(expected), message);
}

export const RULES: Record<string, (trial: Trial) => Promise<void>> = {
  async "a provider names the same account each time it is opened"({ bench }) {
    const account = await bench.account();
    await bench.reopen();
    assert.ok(typeof account === "string" && account !== "", "account must be text");
    assert.equal(await bench.account(), account);
  },

  async "check tells good settings from faulty ones, and makes nothing"(trial) {
    const { bench, faultySettings } = trial;
    const { spec } = await trial.request();
    assert.deepEqual(await bench.driver.check(spec, bench.signal), []);
    if (faultySettings) {
      const problems = await bench.driver.check(await bench.spec(spec.name, faultySettings), bench.signal);
      assert.ok(problems.length > 0, "check found no fault with faultySettings");
      for (const { code, message } of problems) assert.ok(code && message, "a problem needs a code and a message");
    }
    await assertLive(trial, [], "check made a machine");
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

  async "one token makes one machine, whichever run asks and whatever it remembers"(trial) {
    const { bench } = trial;
    const asked = await trial.request();
    const made = await bench.create(asked);
    for (const journal of [asked.journal, new MemoryJournal()]) {
      await bench.reopen();
      const again = await bench.create({ ...asked, journal, resumed: true });
      assert.equal(again.id, made.id, "the same token gave another machine");
    }
    await assertLive(trial, [made], "the same token made a second machine");
  },

  async "machines made side by side are distinct, and destroy takes only its own"(trial) {
    const { bench } = trial;
    const [doomed, other] = [await trial.request(), await trial.request()];
    const [machine, spared] = await Promise.all([bench.create(doomed), bench.create(other)]);
    await assertLive(trial, [machine, spared], "both machines must be listed");
    await bench.reopen();
    const { output, leftBehind } = await bench.undo(doomed, { machine, rollback: false });
    assert.ok(isMapping(output), "output must be a mapping");
    assert.deepEqual(leftBehind, []);
    await assertLive(trial, [spared], "only the other machine may stay");
    const again = await bench.undo(doomed, { machine, rollback: false });
    assert.deepEqual(again.leftBehind, [], "a machine that is already gone counts as destroyed");
  },

  async "a machine with no record can be destroyed"(trial) {
    const { bench } = trial;
    const asked = await trial.request();
    const machine = await bench.create(asked);
    await bench.reopen();
    await bench.undo(asked, { machine, token: undefined, journal: new MemoryJournal(), rollback: false });
    await assertLive(trial, [], "the machine stayed");
  },

  async "rollback finds a machine by its token, and by no other"(trial) {
    const { bench } = trial;
    const [asked, unsent] = [await trial.request(), await trial.request()];
    const machine = await bench.create(asked);
    await bench.reopen();
    assert.deepEqual((await bench.undo({ ...unsent, spec: asked.spec })).leftBehind, []);
    await bench.undo(asked, { keepMachine: true });
    await assertLive(trial, [machine], "another token, or keepMachine, took the machine");
    assert.deepEqual((await bench.undo(asked)).leftBehind, []);
    await assertLive(trial, [], "the machine stayed");
    assert.deepEqual(asked.journal.resources, [], "what is removed must leave the journal");
  },

  async "a create that is interrupted can be taken up again, and rolled back"(trial) {
    const { bench } = trial;
    const asked = await trial.request();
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
    await assertLive(trial, [await bench.create({ ...asked, resumed: true })], "there must be just one machine");
    assert.deepEqual((await bench.undo(asked)).leftBehind, []);
    await assertLive(trial, [], "the machine stayed");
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

  async "a cloud that refuses, if refusedSettings are given, is not taken for an empty one"(trial) {
    const { definition, settings, refusedSettings, stateDir, bench } = trial;
    if (!refusedSettings) return;
    const machine = await bench.create(await trial.request());
    const refused = await DriverBench.open({ definition, stateDir, settings: mergeDeep(settings, refusedSettings) });
    const destroy = { machine, rollback: false, journal: new MemoryJournal(), signal: bench.signal };
    const failure = (error: unknown): true => {
      trial.assertNoSecret([error, refused.events]);
      return true;
    };
    try {
      await assert.rejects(refused.live(), failure, "list must throw");
      await assert.rejects(refused.driver.destroy(destroy), failure, "destroy must throw");
    } finally {
      await refused.close();
    }
    await assertLive(trial, [machine], "the machine went");
  },
};
