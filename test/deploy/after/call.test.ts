// `saltern call`, by the stand-in, or by real Salt when it is on PATH.
import { rmSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { describeWith, startHost } from "../../lab/index.js";
import { MASTERLESS, project, SLOW } from "./support.js";

describeWith("root")("saltern call", () => {
  test("custom modules arrive, follow edits and go, under sudo", { timeout: SLOW }, async () => {
    const host = await startHost({ users: { ann: { sudo: true } } });
    const settings = { ...MASTERLESS, file_roots: { base: ["states"] }, ssh_host: host.address, ssh_username: "ann" };
    const { dir, write, must, saltern } = await project(settings, { "states/top.sls": "" });
    const file = "states/_modules/mine.py";
    const answer = async (...args) => (await must("call", "web1", ...args)).result.web1;
    await must("-p", "host", "web1");
    await must("-p", "host", "web1", "--detailed-exitcode");

    write({ [file]: 'def old(n=0):\n    print("noise", end="")\n    return ["one", n]\n' });
    expect((await saltern("-p", "host", "web1", "--detailed-exitcode")).code).toBe(2);
    expect(await answer("mine.old", "n=2")).toEqual(["one", 2]);

    write({ [file]: 'def old():\n    return "one"\ndef new():\n    return "new"\n' });
    utimesSync(join(dir, file), 1000, 1000);
    expect([await answer("mine.new"), await answer("mine.old")]).toEqual(["new", "one"]);

    const before = statSync(join(dir, file));
    write({ [file]: 'def old():\n    return "two"\ndef new():\n    return "new"\n' });
    utimesSync(join(dir, file), 1000, 1000);
    expect(statSync(join(dir, file))).toMatchObject({ size: before.size, mtimeMs: before.mtimeMs });
    expect(await answer("mine.old")).toBe("two");

    await host.must("rm -r /var/cache/salt/minion/extmods");
    expect(await answer("mine.old")).toBe("two");

    rmSync(join(dir, file));
    const gone = await saltern("call", "web1", "mine.old");
    expect([gone.code, gone.stderr]).toEqual([1, expect.stringContaining("'mine.old' is not available")]);

    await must("-d", "web1");
    expect(await host.must("find /etc/salt -name 'saltern*'")).toBe("");
  });

  test("a host is excluded by its short or its full name, and the rest run", { timeout: SLOW }, async () => {
    const [one, two] = await Promise.all([startHost(), startHost()]);
    const roster = JSON.stringify({ "web1.example.com": one.address, "web2.example.com": two.address });
    const { dir, must, saltern } = await project(MASTERLESS, { roster });
    const hosts = ["--roster", join(dir, "roster"), "-p", "host"];
    const call = (...flags) => saltern("call", ...hosts, ...flags, "web*", "cmd.run", "echo ran | tee -a /ran");
    await must(...hosts, "--exclude", "web2");

    for (const name of ["web2", "web2.example.com"]) {
      const { code, result } = await call("--batch", "1", "--exclude", name);
      expect([code, result]).toEqual([0, { "web1.example.com": "ran" }]);
    }
    const typo = await call("--exclude", "web3");
    expect([typo.code, typo.stderr]).toEqual([64, expect.stringContaining("web3")]);
    expect(await one.read("/ran")).toBe("ran\nran\n");

    const all = await call();
    expect([all.code, all.result["web1.example.com"]]).toEqual([1, "ran"]);
    expect(all.stderr).toContain("web2.example.com has no Salt");

    // With no -p, a host is still the one that its profile made.
    await must("-dy", "--roster", join(dir, "roster"), "--exclude", "web2");
    expect((await saltern("verify")).stderr).toContain("There is no machine to verify.");
  });
});
