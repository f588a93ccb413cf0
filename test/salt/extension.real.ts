// SLS files as they are written for salt-cloud, on a packaged master that runs as `salt`.
import { readFileSync } from "node:fs";
import { beforeAll, describe, expect, test } from "vitest";
import { CLI, has, loginKey, startHost } from "../lab/index.js";
import { deployScript } from "../lab/salt.js";
import { PACKAGED, repository, startSystemdHost } from "../lab/systemd.js";

const MINUTES = 60_000;
const json = (data) => JSON.stringify(data, null, 2);

describe.runIf(PACKAGED.kind === "real" && has("root"))(
  `the extension on Salt ${PACKAGED.version}`,
  { timeout: 20 * MINUTES },
  () => {
    let master: Awaited<ReturnType<typeof startHost>>;
    let hosts: (typeof master)[];
    const saltern = (words) => master.must(`cd /; HOME=/root ${process.execPath} ${CLI} ${words}`);
    const accepted = () => master.must("ls /etc/salt/pki/master/minions");
    const eventually = (read) => expect.poll(read, { timeout: 8 * MINUTES, interval: 2000 });

    async function orchestrate(states, ...words) {
      await master.write("/srv/salt/orch.sls", json(states), 0o644);
      const { code, stdout, stderr } = await master.exec(
        `salt-run --out=json state.orchestrate orch ${words.join(" ")}`,
      );
      expect(stdout, stderr).toContain('"data"');
      const [results] = Object.values(JSON.parse(stdout).data);
      return { code, stdout, results: Object.values(results).sort((a, b) => a.__run_num__ - b.__run_num__) };
    }

    beforeAll(async () => {
      [master, ...hosts] = await Promise.all([startSystemdHost(), startHost(), startHost(), startHost()]);
      const files = {
        "/etc/salt/master.d/lab.conf": json({
          worker_threads: 3,
          reactor: [{ "lab/make": ["/srv/reactor/make.sls"] }, { "lab/drop": ["/srv/reactor/drop.sls"] }],
        }),
        "/etc/salt/minion.d/lab.conf": "id: hub\nmaster: 127.0.0.1\n",
        "/etc/salt/cloud.providers.d/lab.conf": json({
          lab: {
            driver: "saltify",
            key_filename: "/etc/salt/login",
            keysize: 2048,
            verify_timeout: 400,
            minion: { master: master.address },
          },
        }),
        "/etc/salt/cloud.profiles.d/lab.conf":
          "host: {provider: lab, script: lab}\nbroken: {provider: lab, script: broken}\n",
        "/etc/salt/cloud.deploy.d/lab.sh": await deployScript({ kind: "real" }),
        "/etc/salt/cloud.deploy.d/broken.sh": "#!/bin/sh\necho 'ERROR: no mirror answers' >&2\nexit 3\n",
        "/etc/salt/login": readFileSync((await loginKey()).keyFile, "utf8"),
        "/srv/reactor/make.sls": `make:
  runner.cloud.profile:
    - args:
      - prof: host
      - instances: [{{ data['name'] }}]
      - vm_overrides: {ssh_host: {{ data['address'] }}}
`,
        "/srv/reactor/drop.sls": "drop:\n  runner.cloud.destroy:\n    - instances: {{ data['name'] }}\n",
      };
      await master.must(
        "mkdir -p /srv/salt /srv/reactor /etc/salt/master.d /etc/salt/minion.d; cd /etc/salt; mkdir cloud.providers.d cloud.profiles.d cloud.deploy.d",
      );
      for (const [path, text] of Object.entries(files)) await master.write(path, text, 0o644);
      const { version } = PACKAGED;
      const install = `apt-get install -qq -y salt-master=${version}`;
      await master.must(`${(await repository()).aptInstall(version)}\n${install}`);
      await master.must("systemctl stop salt-minion; chown salt /etc/salt/login; chmod 600 /etc/salt/login");
      await saltern("salt-setup -y");
      await master.must("systemctl restart salt-master");
      await master.must("for _ in $(seq 480); do ss -ltn | grep -q :4506 && exit; sleep 1; done; exit 1");
      const users = await master.must("ps -o user= -p $(systemctl show --value -p MainPID salt-master)");
      expect(users.trim()).toBe("salt");
    }, 20 * MINUTES);

    test("an orchestration makes a verified minion, keeps it, and destroys it", async () => {
      const make = {
        web1: {
          "cloud.profile": [{ profile: "host" }, { ssh_host: hosts[0].address }, { unless: "test -e /nonexistent" }],
        },
        ping: {
          "salt.function": [{ name: "test.ping" }, { tgt: "web1" }, { timeout: 120 }, { require: [{ cloud: "web1" }] }],
        },
      };
      const planned = await orchestrate({ web1: make.web1 }, "test=True");
      expect(planned.results, planned.stdout).toMatchObject([
        { result: null, changes: { web1: { change: "create" } } },
      ]);
      expect(await accepted()).toBe("");
      const made = await orchestrate(make);
      expect(made, made.stdout).toMatchObject({
        code: 0,
        results: [{ result: true, changes: { web1: { verified: "ping" } } }, { result: true }],
      });
      // Root sees what the master's user made.
      expect(JSON.parse(await saltern("verify web1 --out json")).web1.verified).toBe("ping");

      const destroy = {
        "salt.runner": [{ name: "cloud.destroy" }, { instances: "web1" }, { require: [{ cloud: "web1" }] }],
      };
      const gone = await orchestrate({ web1: make.web1, destroy });
      expect(
        gone.results.map(({ result }) => result),
        gone.stdout,
      ).toEqual([true, true]);
      expect([
        gone.results[0].changes,
        await accepted(),
        await hosts[0].exists("/etc/salt/pki/minion/minion.pem"),
      ]).toEqual([{}, "", false]);
    });

    test("a machine that fails fails the orchestration, with its cause", async () => {
      const overrides = { ssh_host: hosts[1].address };
      const { code, results, stdout } = await orchestrate({
        "by runner": {
          "salt.runner": [
            { name: "cloud.profile" },
            { prof: "broken" },
            { instances: ["bad1"] },
            { vm_overrides: overrides },
          ],
        },
        bad2: { "cloud.present": [{ cloud_provider: "lab" }, { script: "broken" }, overrides] },
        disk: { "cloud.volume_present": [] },
      });
      expect([code === 0, ...results.map(({ result }) => result)], stdout).toEqual([false, false, false, false]);
      for (const result of results.slice(0, 2)) expect(json(result)).toContain("no mirror answers");
      expect([results[2].comment, await accepted()]).toEqual([expect.stringContaining("not supported by saltern"), ""]);
    });

    test("a reactor makes a minion and destroys it, and the master's own minion has the module", async () => {
      const fire = (tag) =>
        master.must(`salt-run event.send ${tag} '${JSON.stringify({ name: "web2", address: hosts[2].address })}'`);
      const jobs = async (fun) =>
        (await saltern("jobs --machine web2 --out json")).match(
          new RegExp(`"${fun}"[^}]*?[\\s\\S]*?"ok": (\\w+)`),
        )?.[1];
      await fire("lab/make");
      await eventually(() => jobs("cloud.profile")).toBeDefined();
      expect([await jobs("cloud.profile"), await accepted()]).toEqual(["true", "web2\n"]);
      expect(JSON.parse(await master.must("salt-call --local --out=json cloud.has_instance web2"))).toEqual({
        local: true,
      });
      await fire("lab/drop");
      await eventually(() => jobs("cloud.destroy")).toBe("true");
      expect([await accepted(), await master.must("find /var/lib/saltern ! -user salt")]).toEqual(["", ""]);
    });
  },
);
