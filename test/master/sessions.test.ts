// A minion whose key is removed or replaced must stop getting jobs.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { tempDir, writeTree } from "../lab/index.js";
import { eventually, keyPair, overhear, SALT_KINDS, startMaster, startMinion } from "../lab/salt.js";
import { FORMS, failureOf, open, reach, signal, within } from "./forms.js";

const [ours, other] = await Promise.all([keyPair(), keyPair("other")]);

describe.each(SALT_KINDS)("%s Salt", async (kind) => {
  const lab = await startMaster({ kind, api: true, config: { loop_interval: 1 } });
  const heard = await overhear(lab);

  test.each(FORMS)(
    "reached by %s, ends the session of a key that is removed or replaced",
    async (form) => {
      const [master, id] = [await reach(form, lab), `copy-${form}`];
      const minion = await startMinion(lab, id);
      await eventually(() => master.ping(id, within(5))).toBe(true);
      // Newer masters drop such a minion's answers, so only a job's effect shows that it was run.
      const runsJob = async (seconds) => {
        const file = join(tempDir(), "ran");
        await master.call({ ids: [id] }, { fun: "cmd.run", args: [`touch ${file}`] }, within(seconds));
        return existsSync(file);
      };
      const [patience, rotations] = [kind === "real" ? 8 : 0.5, heard("key").length];
      if (form !== "ssh") await master.remove(id, ["accepted"], signal);
      // The id's next machine, whose jobs the earlier one could read.
      if (form === "ssh") await master.accept(id, other.publicKey, signal);
      else writeTree(lab.pkiDir, { [`minions/${id}`]: other.publicKey });
      if (form !== "api") await eventually(() => runsJob(patience)).toBe(true);
      await master.endSessions(signal);
      if (kind === "real") await eventually(() => heard("key").length).toBeGreaterThan(rotations);
      expect(await runsJob(patience)).toBe(false);
      expect(lab.keys("minions_denied").filter((name) => name.startsWith("saltern"))).toEqual([]);
      await minion.stop();
    },
    180_000,
  );

  test("through salt-api, a denied key takes the accepted one's place, and that one's session is ended", async () => {
    const master = await reach("api", lab);
    const minion = await startMinion(lab, "swapped");
    await eventually(() => master.ping("swapped", within(5))).toBe(true);
    writeTree(lab.pkiDir, { "minions_denied/swapped": other.publicKey });
    await master.accept("swapped", other.publicKey, signal);
    expect(await master.key("swapped", signal)).toEqual({ accepted: other.publicKey });
    const rotations = heard("key").length;
    await master.endSessions(signal);
    if (kind === "real") await eventually(() => heard("key").length).toBeGreaterThan(rotations);
    const file = join(tempDir(), "ran");
    await master.call(
      { ids: ["swapped"] },
      { fun: "cmd.run", args: [`touch ${file}`] },
      within(kind === "real" ? 8 : 0.5),
    );
    expect(existsSync(file)).toBe(false);
    await minion.stop();
  });
});

describe("with a salt-key that fails", async () => {
  const lab = await startMaster({ kind: "stand-in" });
  const bin_dir = tempDir({ "salt-key": { content: '#!/bin/sh\ntouch "$0.ran"; echo it broke\n', mode: 0o755 } });
  const afterRemoval = async (list = "accepted") => {
    const master = open({ local: { config_dir: lab.configDir, bin_dir } });
    await master.accept("web1", ours.publicKey, signal);
    await master.remove("web1", [list], signal);
    return failureOf(master.endSessions(signal));
  };

  test("it is not run unless an accepted key went, nor with rotate_aes_key: false", async () => {
    expect(await afterRemoval("pending")).toMatch(/^no failure/);
    writeTree(lab.configDir, { "master.d/rotate.conf": "rotate_aes_key: false" });
    expect(await afterRemoval()).toMatch(/^no failure/);
    expect(existsSync(join(bin_dir, "salt-key.ran"))).toBe(false);
  });

  test("a running master is reported, and a stopped one needs no rotation", async () => {
    writeTree(lab.configDir, { "master.d/rotate.conf": "" });
    expect(await afterRemoval()).toMatch(/^master-unreachable: The session key .* was not rotated.*it broke/s);
    expect(lab.keys("minions_denied")).toEqual([]);
    await lab.stop();
    expect(await afterRemoval()).toMatch(/^no failure/);
  });
});
