import { readFileSync } from "node:fs";
import { beforeAll, test } from "vitest";
import {
  acceptedKey,
  ec2Project,
  labMaster,
  minionPid,
  privateKeysInTemp,
  SHORT_VERIFY,
  saltifyProject,
  scriptAround,
} from "../fleet/support.js";
import { startEc2 } from "../lab/ec2.js";
import { describeWith, startHost, tempDir } from "../lab/index.js";

const PID = "$(cat /var/run/salt-minion.pid)";
const NEW_KEY =
  'openssl genrsa -traditional -out "$uploads/minion.pem" 2048 && openssl rsa -pubout -in "$uploads/minion.pem" -out "$uploads/minion.pub"';
const RESTARTS = `(while [ -f /etc/salt/minion ]; do sleep 0.7; kill -9 ${PID}; [ ! -f /etc/salt/minion ] || salt-minion -d; done) >/dev/null 2>&1 &`;

const CASES = [
  [
    "exits 0 and installs nothing",
    { script: "echo All done" },
    "verify",
    /^salt-not-installed$/,
    /no salt-minion[\s\S]*Check that `script`/,
  ],
  [
    "exits non-zero",
    { script: "echo no space left >&2; exit 7" },
    "bootstrap",
    /^script-failed$/,
    /code 7[\s\S]*\| no space left/,
  ],
  [
    "hangs",
    { script: "echo waiting for apt; sleep 600", script_timeout: 2 },
    "bootstrap",
    /^script-timeout$/,
    /script_timeout[\s\S]*\| waiting for apt/,
  ],
  [
    "loses its connection",
    {
      script:
        "echo halfway; sleep 0.5; ps -eo pid=,args= | awk '$2 ~ /^sshd/ && !/listener/ {print $1}' | xargs kill -9; sleep 600",
    },
    "bootstrap",
    /^ssh-connection-lost$/,
    /lost its connection[\s\S]*\| halfway/,
  ],
  [
    "never starts the minion",
    { script: scriptAround('set -- "$@" -X') },
    "verify",
    /^minion-not-running$/,
    /never started/,
  ],
  ["starts a minion that dies", { script: scriptAround("", `kill -9 ${PID}`) }, "verify", /^minion-died$/, /has died/],
  [
    "starts a minion that keeps restarting",
    { script: scriptAround("", RESTARTS), verify: "connected", verify_timeout: 60 },
    "verify",
    /^minion-restarting$/,
    /keeps restarting/,
  ],
  ["gives the minion another key", { script: scriptAround(NEW_KEY) }, "verify", /^wrong-minion-key$/, /another key/],
  [
    "gives the minion another id",
    { script: scriptAround(`sed -i 's/^id: .*/id: someone-else/' "$uploads/minion"`) },
    "verify",
    /^wrong-minion-id$/,
    /"someone-else"/,
  ],
  [
    "starts a minion that cannot reach its master",
    { script: scriptAround(), minion: { master_port: 9 } },
    "verify",
    /^master-not-reached$/,
    /cannot reach its master .* port 9\./,
  ],
];

async function fails({ expect }, made, profile, name, [, , step, code, message]) {
  const result = await made.run("-p", profile, name);
  expect(result.json?.[name], result.stderr).toMatchObject({
    deployed: false,
    failed_step: step,
    error_code: expect.stringMatching(code),
    Error: expect.stringMatching(message),
    left_behind: [],
  });
  expect(result.code).toBe(1);
  expect(result.stderr).toMatch(message);
  expect(readFileSync(/Full log: (.*)/.exec(result.stderr)[1], "utf8")).toContain(`step-failed ${step}`);
  expect(acceptedKey(made.master, name)).toBeUndefined();
  expect(made.records()).toEqual([]);
}

const settingsOf = ([, { script, ...settings }]) => [
  { verify_timeout: SHORT_VERIFY, ...settings },
  { "cloud.deploy.d/deploy.sh": script },
];

describeWith("root")("on an existing host, a deploy fails and is undone if the script", () => {
  for (const [index, row] of CASES.entries()) {
    test.concurrent(row[0], async (context) => {
      const host = await startHost();
      await fails(context, await saltifyProject(host, ...settingsOf(row)), "host", `host${index}`, row);
      context.expect(await privateKeysInTemp(host)).toBe("");
      context.expect(await host.exists("/etc/salt/pki/minion/minion.pem")).toBe(false);
      context.expect((await host.exec("pgrep -x sleep -a")).stdout).not.toContain("600");
      if (!row[0].includes("restarting")) context.expect(await minionPid(host)).toBe("");
      await host.stop();
    });
  }

  test.concurrent("starts a minion that answers its ping, but has no pid afterwards", async (context) => {
    const [host, master] = [await startHost(), await labMaster()];
    const salt = `#!/bin/sh
words=$(cat)
case $words in *fleeting*) rm ${host.root}/run/salt-minion.pid ;; esac
printf '%s\\n' "$words" | ${master.binDir}/salt "$@"`;
    const bin_dir = tempDir({ salt: { content: salt, mode: 0o755 } });
    const settings = { script: scriptAround(), master_access: { local: { ...master.access.local, bin_dir } } };
    const row = ["", { ...settings, verify_timeout: 10 + SHORT_VERIFY }, "verify", /^minion-died$/, /has died/];
    await fails(context, await saltifyProject(host, ...settingsOf(row)), "host", "fleeting", row);
    await host.stop();
  });
});

// A unit that an earlier destroy disabled, and whose daemon fails before it has a log.
const SYSTEMCTL = `#!/bin/sh
case "$*" in
  'is-enabled salt-minion') cat /run/unit ;;
  *'enable salt-minion') echo enabled >/run/unit ;;
  'disable salt-minion') echo disabled >/run/unit ;;
  show*) echo Result=exit-code ;;
esac`;

describeWith("root")("under systemd", () => {
  test("a disabled unit is enabled for the script and disabled by the undo, and its journal is quoted", async (context) => {
    const host = await startHost({
      setup:
        "mkdir -p /run/systemd/system /etc/salt/minion.d; : >/etc/salt/minion.d/_schedule.conf; echo disabled >/run/unit",
    });
    await host.write("/usr/local/bin/systemctl", SYSTEMCTL, 0o755);
    await host.write("/usr/local/bin/journalctl", "#!/bin/sh\necho No module named salt", 0o755);
    const script = scriptAround('grep -q enabled /run/unit || exit; set -- "$@" -X');
    const row = ["", { script, verify_timeout: 1 }, "verify", /^minion-died$/, /\| No module named salt/];
    await fails(context, await saltifyProject(host, ...settingsOf(row)), "host", "unit", row);
    context.expect(await host.read("/run/unit")).toBe("disabled\n");
  });

  test("units and files come out of an undo as they went in, and the user's files out of -d", async ({ expect }) => {
    const host = await startHost({ setup: "mkdir -p /run/systemd/system /etc/salt; echo enabled >/run/unit" });
    await host.write("/usr/local/bin/systemctl", SYSTEMCTL, 0o755);
    await host.write("/usr/local/bin/salt-minion", "#!/bin/sh", 0o755);
    await host.write("/etc/salt/master", "# sample\n");
    await host.write("/etc/salt/pki/master/minions/db", "seeded by hand\n");
    const { run, write } = await saltifyProject(host, { verify: "none" }, { cloud: { make_master: true } });
    const deploy = async (script, ...flags) => {
      write({ "cloud.deploy.d/deploy.sh": script });
      return [(await run("-p", "host", "units", ...flags)).code, await host.read("/run/unit")];
    };
    expect(await deploy("echo new >/etc/salt/pki/master/master.pem; exit 1")).toEqual([1, "enabled\n"]);
    expect(await host.must("cd /etc; grep -r . salt* | sort; rm -r salt/pki/master")).toBe(
      "salt/master:# sample\nsalt/pki/master/minions/db:seeded by hand\n",
    );

    await host.write("/run/unit", "disabled\n");
    write({ cloud: { minion: { file_client: "local" } } });
    expect(await deploy("systemctl enable salt-minion; exit 1")).toEqual([1, "disabled\n"]);
    expect(await deploy("exit 1", "--on-error", "keep")).toEqual([1, "disabled\n"]);
    write({ cloud: { grains: { role: "web" } } });
    expect(await deploy('cp "$(dirname "$0")/minion" /etc/salt')).toEqual([0, "enabled\n"]);

    await host.write("/etc/salt/grains", "role: db\n");
    await host.write("/etc/salt/minion.d/_schedule.conf", "schedule:\n  nightly: {function: state.apply}\n");
    expect((await run("-dy", "units")).code).toBe(0);
    expect(await host.must("cd /etc/salt; find . -type f | sort")).toBe(
      "./grains\n./master\n./minion.d/_schedule.conf\n",
    );
  });
});

describeWith("root", "moto")("on EC2, a create fails and leaves no machine if the script", () => {
  let ec2;
  beforeAll(async () => {
    ec2 = await startEc2({ hosts: true });
  });
  for (const [index, row] of CASES.entries()) {
    test.concurrent(row[0], async (context) => {
      const name = `web${index}`;
      await fails(context, await ec2Project(ec2, ...settingsOf(row)), "web", name, row);
      const states = (await ec2.instances({ all: true }))
        .filter((one) => one.name.startsWith(`${name}-DEL`))
        .map(({ state }) => state);
      context.expect(states).toEqual(["terminated"]);
    });
  }
});
