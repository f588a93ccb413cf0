// What every form of `master_access` promises, against the stand-in and, when it is on PATH, real Salt.
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { fingerprint } from "../../src/common/salt-keys.js";
import type { Master } from "../../src/master/master.js";
import { writeTree } from "../lab/index.js";
import {
  eventually,
  keyPair,
  type LabMaster,
  overhear,
  SALT_KINDS,
  startMaster,
  startMinion,
  textOf,
} from "../lab/salt.js";
import { FORMS, reach, signal, within } from "./forms.js";

const [ours, other] = await Promise.all([keyPair(), keyPair("other")]);
const ODD_ID = "odd, [id]*";

describe.each(SALT_KINDS)("%s Salt", (kind) => {
  let lab: LabMaster;
  let heard: Awaited<ReturnType<typeof overhear>>;
  let minions = [];
  beforeAll(async () => {
    lab = await startMaster({ kind, api: true });
    heard = await overhear(lab);
    writeTree(lab.pkiDir, { "minions/silent": other.publicKey });
    minions = await Promise.all([
      startMinion(lab, "web1", { config: { grains: { role: "web" } } }),
      startMinion(lab, ODD_ID),
    ]);
    await vi.waitUntil(() => heard(/^salt\/minion\/.*\/start$/).length >= 2, { timeout: 120_000 });
  }, 180_000);
  afterAll(() => Promise.all([lab, ...minions].map((each) => each.stop())));

  describe.each(FORMS)("reached by %s", (form) => {
    let master: Master;
    const file = (list, id, pair = ours) => writeTree(lab.pkiDir, { [`${list}/${id}`]: pair.publicKey });
    beforeAll(async () => {
      master = await reach(form, lab);
    });
    afterAll(() => master.close());

    test("check gives its fingerprint and version, and changes no key", async () => {
      const before = lab.acceptedKeys();
      const info = await master.check({ running: true }, signal);
      expect(await info.fingerprint("sha512", signal)).toBe(
        fingerprint(textOf(join(lab.pkiDir, "master.pub")), "sha512"),
      );
      expect(await info.version(signal)).toMatch(/^3\d{3}\.\d+$/);
      expect(await master.acceptedIds(signal)).toEqual(before);
    });

    test("a key that is pending is accepted", async () => {
      const id = `offered_${form}`;
      file("minions_pre", id);
      await master.accept(id, ours.publicKey, signal);
      expect(await master.key(id, signal)).toEqual({ accepted: ours.publicKey });
    });

    test("another pending key is never accepted: ours takes its place, where the master can be given one", async () => {
      const id = `given-${form}`;
      file("minions_pre", id, other);
      const accepting = master.accept(id, ours.publicKey, signal);
      if (master.takesKeys) await accepting;
      else await expect(accepting).rejects.toMatchObject({ code: "key-not-offered" });
      const left = master.takesKeys ? { accepted: ours.publicKey } : { pending: other.publicKey };
      expect(await master.key(id, signal)).toEqual(left);
    });

    test("an id is exact text when its keys are read and removed", async () => {
      const [id, bystander] = [`${form}[1]*, 'a' $x=y`, `${form}1-neighbour`];
      const [mine, theirs] = [ours.publicKey, other.publicKey];
      file("minions", id);
      file("minions_denied", id, other);
      file("minions_pre", `${id}p`);
      file("minions_rejected", `${id}r`, other);
      file("minions", bystander);
      expect(await master.key(id, signal)).toEqual({ accepted: mine, denied: theirs });
      expect(await master.key(`${id}r`, signal)).toEqual({ rejected: theirs });
      expect(await master.key(`${form}*`, signal)).toEqual({});
      const all = await master.fingerprints(signal);
      expect([id, `${id}p`, `${id}r`].map((one) => all.get(one))).toEqual([
        { accepted: fingerprint(mine), denied: fingerprint(theirs) },
        { pending: fingerprint(mine) },
        { rejected: fingerprint(theirs) },
      ]);
      expect([...all].flatMap(([one, { accepted }]) => (accepted ? one : [])).sort()).toEqual(lab.acceptedKeys());
      await master.remove(id, ["accepted"], signal);
      await master.remove(`${form}*`, ["accepted"], signal);
      expect(await master.key(id, signal)).toEqual({ denied: theirs });
      expect(lab.acceptedKeys()).toContain(bystander);
    });

    test("an id that is a path is refused", async () => {
      const id = "../master.pem";
      const asked = [master.key(id, signal), master.remove(id, ["accepted"], signal), master.ping(id, within(1))];
      const codes = (await Promise.allSettled(asked)).map(({ reason }) => reason?.code);
      expect(codes).toEqual(["bad-minion-id", "bad-minion-id", "bad-minion-id"]);
    });

    test("pings asked together share one job, and a live minion does not wait for a silent one", async () => {
      await eventually(() => master.ping("web1", within(10))).toBe(true);
      const pings = () => heard(/^salt\/job\/\d+\/new$/).filter(({ data }) => data.fun === "test.ping").length;
      const before = pings();
      const stop = new AbortController();
      const silent = master.ping("silent", { timeoutMs: 3_600_000, signal: stop.signal });
      const answers = await Promise.all(["web1", ODD_ID, "unknown"].map((id) => master.ping(id, within(3600))));
      expect(answers).toEqual([true, true, false]);
      expect(pings() - before).toBe(1);
      stop.abort(new Error("enough"));
      await expect(silent).rejects.toThrow("enough");
    });

    test("a silent minion, an unknown id and a glob give no answer", async () => {
      expect(await master.ping("silent", within(0.2))).toBe(false);
      expect(await master.ping("web*", within(3600))).toBe(false);
    });

    test("a call's arguments arrive as they were given", async () => {
      const args = ["1", 1, "a == b", "yes", "é #x\n'\"😀", "", "--help", "None", null, [1.5, { a: "b: c" }]];
      const kwargs = { text: "010", pair: "a=b", flag: false, nested: { a: ["#"] } };
      const answers = await master.call({ ids: ["web1"] }, { fun: "test.arg", args, kwargs }, within(60));
      expect(answers.get("web1")).toMatchObject({ retcode: 0, value: { args, kwargs } });
    });

    test("a call by grain reaches only that minion, and a failure has its code", async () => {
      const call = () =>
        master.call({ grain: "role:web" }, { fun: "cmd.run", args: ["sh -c 'echo no; exit 3'"] }, within(0.7));
      await eventually(async () => [...(await call())]).toEqual([["web1", { value: "no", retcode: 3 }]]);
      // One whose grains the master has not cached may match too, so it must be waited for.
      const { minions } = heard(/^salt\/job\/\d+\/new$/).findLast(({ data }) => data.fun === "cmd.run").data;
      expect([minions.includes("silent"), minions.includes(ODD_ID)]).toEqual([true, false]);
    });

    test("a watch hears the minion start, and one ping is then enough", async () => {
      const id = `late-${form}`;
      const [watch, unrelated] = await Promise.all([master.watch(id, signal), master.watch("late", signal)]);
      const minion = await startMinion(lab, id);
      await watch.started;
      expect(await master.ping(id, within(30))).toBe(true);
      expect(await Promise.race([unrelated.started, "waiting"])).toBe("waiting");
      await minion.stop();
    });

    test("events reach the bus in order, stamped, though the master is closed at once", async () => {
      const firing = await reach(form, lab);
      const fired = [0, 1, 2].map((n) => ({ tag: `salt/cloud/${form}/e${n}`, data: { n, name: "é", list: [null] } }));
      const sent = fired.map(({ tag, data }) => firing.fire(tag, data, signal));
      await firing.close();
      await Promise.all(sent);
      await eventually(() => heard(`salt/cloud/${form}/`)).toMatchObject(fired);
      expect(heard(`salt/cloud/${form}/`)[0].data._stamp).toMatch(/^\d{4}-\d\d-\d\dT[\d:]{8}\.\d{6}$/);
      expect(firing.events.filter(({ type }) => type === "warning")).toEqual([]);
    });
  });

  test("a master that goes away is an error, not silence, and serves the same handles once it is back", async () => {
    const masters = await Promise.all(FORMS.map((form) => reach(form, lab)));
    const codes = async (asked) => (await Promise.allSettled(asked)).map((end) => end.reason?.code ?? end.value);
    const unreachable = FORMS.map(() => "master-unreachable");
    const before = heard(/\/new$/).length;
    const underWay = codes(masters.map((master) => master.ping("silent", within(3600))));
    await eventually(() => heard(/\/new$/).length - before).toBeGreaterThanOrEqual(FORMS.length);
    await lab.stop();
    expect(await underWay).toEqual(unreachable);
    expect(await codes(masters.map((master) => master.ping("web1", within(1))))).toEqual(unreachable);
    expect(await codes(masters.map((master) => master.check({ running: true }, signal)))).toEqual(unreachable);
    expect(await codes(masters.map((master) => master.fire("lost", {}, signal)))).toEqual(unreachable);
    const keys = await codes(masters.map((master) => master.key("web1", signal)));
    expect(keys).toEqual(FORMS.map((form) => (form === "api" ? "master-unreachable" : { accepted: ours.publicKey })));
    await lab.start();
    for (const master of masters) await eventually(() => master.ping("web1", within(3))).toBe(true);
  }, 180_000);
});
