import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { beforeAll, describe, expect, test } from "vitest";
import { describeWith, type LabHost, tempDir, testWith } from "../lab/index.js";
import { asRoot, connect, failure, newRun, startHost, step, whoami } from "./support.js";

const PASSWORD = ` it's "$(x)" \\ %p !é\t `;

describeWith("root")("commands over OpenSSH", () => {
  let lab: LabHost;
  beforeAll(async () => {
    const asks = { sudo: "password", password: PASSWORD };
    lab = await startHost({
      sftp: false,
      users: { ann: { sudo: true }, bob: asks, term: asks, pty: asks, nosudo: { password: "x" } },
      sudoers: "Defaults:term,pty requiretty\nDefaults:pty use_pty",
      setup: `for user in ann bob term pty; do printf 'echo Welcome; printf Warning >&2' >/home/$user/.ssh/rc; done
        sed -i '/pam_unix/s/$/ nodelay/' /etc/pam.d/common-auth`,
    });
  });
  const alive = async (pattern) => (await lab.exec(`pgrep -fx '${pattern}'`)).code === 0;

  describe.each([
    ["as root", "root"],
    ["through sudo, behind a banner", "ann"],
    ["through sudo with a password", "bob"],
    ["through sudo with requiretty", "term"],
    ["through sudo with requiretty and use_pty", "pty"],
  ])("%s", (_, user) => {
    const logIn = () => connect(lab, { ssh_username: [user], sudo_password: PASSWORD });

    test("a script gives its own output and exit code, and has an empty stdin", async () => {
      const host = await logIn();
      const script = `id -un; cat; printf 'a\\r\\n\\003é_'; printf 'one\\ntwo' >&2; sleep 0 & wait; exit 7`;
      expect(await host.run(script, asRoot)).toEqual({ code: 7, stdout: "root\na\r\n\x03é_", stderr: "one\ntwo" });
      expect(await whoami(host)).toBe(user);
      expect((await host.run("kill -KILL $$", asRoot)).code).toBe(137);
      expect(await host.run("if 'then", asRoot)).toMatchObject({ code: 2, stderr: expect.stringMatching(/syntax/i) });
    });

    test("a daemon that holds the output neither hangs us nor dies", async () => {
      const host = await logIn();
      const { stdout } = await host.run("sleep 300 & echo $!", asRoot);
      await host.run("true", asRoot);
      host.close();
      expect(await lab.must(`sleep 0.1; ps -o args= -p ${stdout.trim()}`)).toBe("sleep 300\n");
    });

    test("an abort kills the whole process group, and leaves the connection usable", async () => {
      const host = await logIn();
      const stop = new AbortController();
      const options = { ...asRoot, signal: stop.signal, onOutput: () => stop.abort(new Error("enough")) };
      expect((await failure(host.run("sleep 301 & echo started; sleep 301", options))).message).toBe("enough");
      await expect.poll(() => alive("sleep 301"), { timeout: 10_000 }).toBe(false);
      expect(await whoami(host, asRoot)).toBe("root");
    });

    test("an upload writes exact bytes with their modes", async () => {
      const [dir, big] = [`/srv/${user} it's`, randomBytes(1_300_000)];
      const files = [
        { path: dir, mode: 0o700, directory: true },
        { path: `${dir}/deep/er/big`, mode: 0o400, localFile: join(tempDir({ big }), "big") },
        { path: `${dir}/text`, mode: 0o755, content: "a 'b' \\n $c %s\n\n" },
        { path: `${dir}/empty`, mode: 0o600, content: "" },
      ];
      const after = 'cd "$dir"; stat -c "%a %n" . deep deep/er/big text empty; cat text; umask';
      const { stdout } = await (await logIn()).upload(files, { ...asRoot, before: `cat; dir="${dir}"`, after });
      expect(stdout).toBe("700 .\n755 deep\n400 deep/er/big\n755 text\n600 empty\na 'b' \\n $c %s\n\n0022\n");
      expect((await lab.exec(`cmp - "${dir}/deep/er/big"`, big)).code).toBe(0);
    });

    test("a script that talks gets and gives exact bytes", async () => {
      const bytes = randomBytes(200_000);
      const stream = await (await logIn()).open(`echo noise >&2; head -c ${bytes.length}`, asRoot);
      stream.write(bytes);
      expect((await buffer(stream)).equals(bytes)).toBe(true);
    });
  });

  for (const shell of ["tcsh", "fish"]) {
    testWith(shell)(`the login shell may be ${shell}`, async () => {
      await lab.must(`useradd -m -p '*' -s "$(command -v ${shell})" ${shell}; cp -r /root/.ssh /home/${shell}/
        echo 'echo Hello' >/home/${shell}/.cshrc; chown -R ${shell} /home/${shell}
        printf '%s\\n' 'Defaults:${shell} requiretty' '${shell} ALL=NOPASSWD: ALL' >>/etc/sudoers`);
      const host = await connect(lab, { ssh_username: [shell] });
      expect(await host.run(`x='!a\n\\\\'; printf %s "$x"`, step)).toEqual({ code: 0, stdout: "!a\n\\\\", stderr: "" });
      expect(await whoami(host, asRoot)).toBe("root");
    });
  }

  for (const [shell, ...needs] of [["bash"], ["busybox", "busybox"]]) {
    testWith(...needs)(`/bin/sh may be ${shell}, also on a terminal`, async () => {
      const other = await startHost({
        users: { term: { sudo: true } },
        sudoers: "Defaults requiretty, use_pty",
        setup: `ln -sf "$(command -v ${shell})" /bin/sh`,
      });
      for (const user of ["root", "term"]) {
        const host = await connect(other, { ssh_username: [user] });
        await host.upload([{ path: "/tmp/file", mode: 0o600, content: `é${user}` }], asRoot);
        const result = await host.run("cat /tmp/file & wait; printf oh >&2; exit 3", asRoot);
        expect(result).toEqual({ code: 3, stdout: `é${user}`, stderr: "oh" });
        const stream = await host.open("head -c 3", asRoot);
        stream.write("abc");
        expect(`${await buffer(stream)}`).toBe("abc");
        const stop = new AbortController();
        await failure(host.run("echo; sleep 304", { ...asRoot, signal: stop.signal, onOutput: () => stop.abort() }));
        await expect.poll(async () => (await other.exec("pgrep -fx 'sleep 304'")).code, { timeout: 10_000 }).toBe(1);
      }
    });
  }

  test("sudo's failures each say what is wrong, and run nothing", async () => {
    const touch = async (user, sudo_password) =>
      failure((await connect(lab, { ssh_username: [user], sudo_password })).run("touch /tmp/ran", asRoot));
    const errors = await Promise.all([
      touch("bob", "wrong"),
      touch("pty", "wrong"),
      touch("bob"),
      touch("nosudo", "x"),
    ]);
    const wrong = { code: "sudo-failed", message: expect.stringContaining("sudo refused the password") };
    expect(errors).toMatchObject([
      wrong,
      wrong,
      { code: "sudo-failed", fix: "Set sudo_password." },
      { code: "sudo-failed", output: expect.stringContaining("not in the sudoers file") },
    ]);
    expect(await lab.exists("/tmp/ran")).toBe(false);
  });

  test("sudo: false runs root's commands as the login", async () => {
    expect(await whoami(connect(lab, { ssh_username: ["ann"], sudo: false }), asRoot)).toBe("ann");
  });

  test("neither the script nor the password is on a command line or in an event", async () => {
    const run = newRun();
    const host = await run.connect(lab, { ssh_username: ["bob"], sudo_password: PASSWORD });
    const { stdout, code } = await host.run("ps -eww -o args # marker", asRoot);
    expect([code, stdout]).toEqual([0, expect.stringContaining("sudo -H -S")]);
    expect(stdout + JSON.stringify(run.events)).not.toMatch(/marker|\$\(x\)/);
  });

  test("a script that ignores TERM is killed at its deadline", async () => {
    const host = await connect(lab);
    const error = await failure(host.run("trap '' TERM; sleep 302", { ...step, timeoutMs: 500 }));
    expect(error).toMatchObject({ code: "timeout", message: expect.stringContaining(`the test on ${host.label}`) });
    await expect.poll(() => alive("sleep 302"), { timeout: 10_000 }).toBe(false);
  });

  test("a lost connection fails the script and ends it, and the next call logs in again", async () => {
    const run = newRun();
    const host = await run.connect(lab);
    const error = await failure(
      host.run("echo started; sleep 303", { ...step, onOutput: () => lab.dropConnections() }),
    );
    expect(error.code).toBe("ssh-connection-lost");
    await expect.poll(() => alive("sleep 303"), { timeout: 10_000 }).toBe(false);
    expect(await Promise.all([whoami(host), whoami(host)])).toEqual(["root", "root"]);
    expect(run.traced("login")).toHaveLength(2);
  });

  test("a talking script's stream ends with its input, and fails with its connection", async () => {
    const host = await connect(lab);
    expect((await buffer((await host.open("wc -c", step)).end("abc"))).toString()).toBe("3\n");
    const [[error]] = await Promise.all([once(await host.open("cat", step), "error"), lab.dropConnections()]);
    expect(error.code).toBe("ssh-connection-lost");
  });

  test("thirty commands at once share one login, and each is one command", async () => {
    const run = newRun();
    const host = await run.connect(lab);
    const numbers = Array.from({ length: 30 }, (_, n) => `${n}`);
    const results = await Promise.all(numbers.map((n) => host.run(`sleep 0.05; printf ${n}`, step)));
    expect(results.map(({ stdout }) => stdout)).toEqual(numbers);
    expect([run.traced("login").length, run.traced("command").length]).toEqual([1, 30]);
  });

  test("streamed output leaves only its tail in the result, and unstreamed output has a limit", async () => {
    const host = await connect(lab);
    let bytes = 0;
    const script = "head -c 70000000 /dev/zero; printf end";
    const { stdout } = await host.run(script, { ...step, onOutput: (chunk) => (bytes += chunk.length) });
    expect([bytes, stdout.length, stdout.slice(-3)]).toEqual([70_000_003, 65_536, "end"]);
    expect((await failure(host.run(script, step))).code).toBe("output-too-large");
  });

  test("a failed upload says why, and goes no further", async () => {
    const host = await connect(lab, { ssh_username: ["ann"] });
    const options = { ...step, after: "touch /tmp/after" };
    const upload = (file, more) => failure(host.upload([{ mode: 0o600, ...file }], { ...options, ...more }));
    expect(await upload({ path: "/etc/no", content: randomBytes(4_000_000) })).toMatchObject({
      code: "upload-failed",
      output: expect.stringContaining("Permission denied"),
    });
    expect((await upload({ path: "/dev/full", content: "text" })).code).toBe("upload-failed");
    expect((await upload({ path: "/tmp/x", localFile: "/no/such" })).message).toContain("/no/such cannot be read");
    expect((await upload({ path: "/tmp/x", content: "" }, { before: "false; true" })).code).toBe("upload-failed");
    expect([await lab.exists("/tmp/after"), await lab.exists("/tmp/x")]).toEqual([false, false]);
  });

  test("an upload closes an open file that it replaces, and leaves an existing folder's mode", async () => {
    await lab.write("/tmp/old", "a longer text", 0o666);
    const files = [
      { path: "/tmp", mode: 0o700, directory: true },
      { path: "/tmp/old", mode: 0o600, content: "new" },
    ];
    await (await connect(lab)).upload(files, step);
    expect(await lab.must("stat -c %a /tmp /tmp/old; cat /tmp/old")).toBe("1777\n600\nnew");
  });
});
