// Steps that need no Salt.
import { expect, test } from "vitest";
import { describeWith, startHost } from "../../lab/index.js";
import { NO_SALT, outcomes, project } from "./support.js";

describeWith("root")("commands and scripts", () => {
  test("each runs once and in order, and a rerun goes on from the one that failed", async () => {
    const host = await startHost();
    const note = (word) => `echo ${word} >>/ran`;
    const { saltern, must } = await project({
      ...NO_SALT,
      ssh_host: host.address,
      inline_script: [note("inline")],
      post_deploy: [
        { cmd: note("same") },
        { cmd: note("same") },
        { cmd: note("unless"), unless: "true" },
        { cmd: note("onlyif"), onlyif: "false" },
        { name: "needs a file", cmd: `${note("tried")}; echo looking; cat /wanted` },
        { cmd: note("last"), onlyif: "true", unless: "false" },
      ],
    });
    const failed = await saltern("-p", "host", "web1");
    expect(failed.code).toBe(1);
    expect(failed.result.web1.failed_step).toBe("post_deploy: needs a file");
    expect(failed.result.web1.Error).toMatch(/"needs a file" ended with exit code 1.*No such file/s);
    expect(outcomes(failed.result.web1)).toEqual(["done", "done", "skipped", "skipped", "failed", "not-run"]);
    expect(failed.result.web1.post_deploy[4].output).toBe("looking");

    await host.write("/wanted", "found\n");
    const resumed = await must("-p", "host", "web1");
    expect(outcomes(resumed.result.web1)).toEqual([...Array(4).fill("done-earlier"), "done", "done"]);
    expect(resumed.stderr).toContain("| found");
    expect(resumed.stderr).not.toContain("unchanged");
    await must("-p", "host", "web1");
    expect((await host.read("/ran")).split("\n").join(" ")).toBe("inline same same tried tried last ");
  });

  test("a script runs as root from a noexec folder, leaves nothing, and runs again once edited", async () => {
    const host = await startHost({ users: { ann: { sudo: true } }, setup: "mount -o remount,noexec /tmp" });
    const script = (tag) => ({ "my script": `#!/bin/sh -e\nprintf '%s|' ${tag} "$(id -u)" "$GREETING" "$@"\n` });
    const step = { script: "my script", args: ["it's $(two) words", 7], env: { GREETING: "`a`\n'b'" } };
    const settings = { ...NO_SALT, ssh_host: host.address, ssh_username: "ann", post_deploy: [step] };
    const { must, write } = await project(settings, script("old"));
    const output = async () => (await must("-p", "host", "web1")).result.web1.post_deploy[0].output;
    // Not empty if the checkout, which every host mounts, lies in /tmp.
    const inTemp = () => host.must("find /tmp -xdev | sort");
    const before = await inTemp();
    expect(await output()).toBe("old|0|`a`\n'b'|it's $(two) words|7|");
    expect(await inTemp()).toBe(before);
    write(script("new"));
    expect(await output()).toMatch(/^new\|/);
  });

  test("retry tries as often as it says, and a timeout ends the command", async () => {
    const host = await startHost();
    const retry = { attempts: 3, interval: 0 };
    const { saltern } = await project({
      ...NO_SALT,
      ssh_host: host.address,
      post_deploy: [
        { cmd: "echo >>/tries; [ $(wc -l </tries) -eq 2 ]", retry },
        { name: "hangs", cmd: "sleep 777", timeout: 0.3, retry: { attempts: 2, interval: 0 } },
      ],
    });
    const { code, result } = await saltern("-p", "host", "web1");
    expect(code).toBe(1);
    expect(result.web1.post_deploy).toMatchObject([
      { outcome: "done", attempts: 2 },
      { outcome: "failed", attempts: 2, comment: expect.stringContaining("0.3 s") },
    ]);
    await expect.poll(() => host.must("ps -eo args"), { timeout: 20_000 }).not.toContain("sleep 777");
  });

  test("a failed inline_script fails the run, and nothing after it runs", async () => {
    const host = await startHost();
    const inline_script = ["true", "echo no luck >&2; exit 3", "touch /later"];
    const { saltern } = await project({ ...NO_SALT, ssh_host: host.address, inline_script });
    const { code, result } = await saltern("-p", "host", "web1");
    expect([code, result.web1.failed_step]).toEqual([1, "inline_script"]);
    expect(result.web1.Error).toMatch(/Command 2 of inline_script ended with exit code 3.*no luck/s);
    expect(await host.exists("/later")).toBe(false);
  });

  test("exports reach dependants, and a secret one is neither shown nor stored, but asked for again", async () => {
    const [first, second] = await Promise.all([startHost(), startHost()]);
    await first.write("/token", "first-s3cret\n");
    const { must, setMap, stored } = await project(NO_SALT);
    const post_deploy = [
      { cmd: "echo plain >>/asked; echo 8080", export: "PORT" },
      { cmd: "echo secret >>/asked; cat /token; cat /token >&2", export: { name: "TOKEN", secret: true } },
    ];
    const use = [{ cmd: 'echo "$PORT $TOKEN" | tee /got; ps -eww -o args >/processes' }];
    const giver = { giver: { ssh_host: first.address, post_deploy } };
    const taker = (name) => ({ [name]: { ssh_host: second.address, requires: ["giver"], post_deploy: use } });

    const together = await must("-P", "-m", setMap([giver, taker("early")]));
    expect(await second.read("/got")).toBe("8080 first-s3cret\n");
    expect(together.result.early.post_deploy[0].output).toBe("8080 ********");

    await first.write("/token", "later-s3cret\n");
    const later = await must("-P", "-m", setMap([giver, taker("late")]), "late");
    expect(await second.read("/got")).toBe("8080 later-s3cret\n");
    expect(await first.read("/asked")).toBe("plain\nsecret\nsecret\n");
    const written = [together.stdout, together.stderr, later.stdout, later.stderr, stored()];
    expect([...written, await second.read("/processes")].join()).not.toContain("s3cret");
  });

  test("of two machines that export one name, the last required wins, with a warning", async () => {
    const host = await startHost();
    const { must, setMap } = await project({ ...NO_SALT, ssh_host: host.address });
    const giver = (name) => ({ [name]: { post_deploy: [{ cmd: `echo ${name}`, export: "WHO" }] } });
    const taker = { requires: ["b", "a"], post_deploy: [{ cmd: "echo $WHO" }] };
    const { result, stderr } = await must("-P", "-m", setMap([giver("a"), giver("b"), { taker }]));
    expect([result.taker.post_deploy[0].output, stderr]).toEqual(["a", expect.stringContaining("It gets that of a")]);
  });

  test("a plain export that holds a secret is refused, since it would be stored", async () => {
    const host = await startHost();
    const post_deploy = [
      { cmd: "echo s3c''ret", export: { name: "TOKEN", secret: true } },
      { cmd: 'echo "https://$TOKEN@example.com"', export: "URL" },
    ];
    const { saltern, stored } = await project({ ...NO_SALT, ssh_host: host.address, post_deploy });
    const { code, result } = await saltern("-p", "host", "web1");
    expect([code, result.web1.Error]).toEqual([1, expect.stringContaining("The value of URL holds a secret")]);
    expect(stored()).not.toContain("s3cret");
  });

  test("a step that prints nothing has nothing to export, and its dependants do not start", async () => {
    const host = await startHost();
    const { saltern, setMap } = await project({ ...NO_SALT, ssh_host: host.address });
    const taker = { requires: ["giver"], post_deploy: [{ cmd: "touch /started" }] };
    const map = setMap([{ giver: { post_deploy: [{ cmd: "true", export: "PORT" }] } }, { taker }]);
    const { code, result } = await saltern("-m", map);
    expect([code, result.giver.Error]).toEqual([1, expect.stringContaining("gave no text for PORT")]);
    expect(await host.exists("/started")).toBe(false);
  });
});
