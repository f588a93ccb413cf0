// What the commands for day two do to a host, below the command line.
import { expect, onTestFinished, test } from "vitest";
import { settledState } from "../../src/deploy/first-boot.js";
import { dropBackup, replaceMinionFiles, restoreMinionFiles } from "../../src/deploy/minion-files.js";
import { probe } from "../../src/deploy/probe.js";
import { removeMinion } from "../../src/deploy/remove.js";
import { restartAndWatch } from "../../src/deploy/restart.js";
import { upgradeSalt } from "../../src/deploy/upgrade.js";
import { verifyHost } from "../../src/deploy/verify.js";
import { createConnector } from "../../src/ssh/connector.js";
import { open } from "../config/helpers.js";
import { ec2Project, saltifyProject } from "../fleet/support.js";
import { startEc2 } from "../lab/ec2.js";
import { describeWith, startHost, testWith } from "../lab/index.js";
import { eventually, keyPair } from "../lab/salt.js";
import { bootstrapScript, OLDER, PACKAGED, repository, startSystemdHost, systemdProject } from "../lab/systemd.js";

const signal = new AbortController().signal;

async function contextOf(lab, dir, name) {
  const [spec] = await (await open(dir)).config.fromProfile("host", [name]);
  const notices = [];
  const report = (event) => event.type === "notice" && notices.push(event.message);
  const connector = createConnector({ hostKeys: { get: async () => [], set: async () => {} }, report });
  onTestFinished(() => connector.close());
  const host = await connector.connect({ host: lab.address, settings: spec.settings }, signal);
  return { spec, minionId: name, masters: [], host: async () => host, report, notices, signal };
}

describeWith("root")("a minion's files", () => {
  const LIST = "cd /etc/salt; find . -type f | sort | while read -r f; do stat -c '%n %U %a' $f; head -n 1 $f; done";

  test("are replaced with their owner and mode, and a later process can put the first ones back", async () => {
    const lab = await startHost({ users: { ann: {} } });
    await lab.write("/etc/salt/minion", "id: old\n", 0o640);
    await lab.write("/etc/salt/pki/minion/minion.pem", "old key\n", 0o644);
    await lab.must("chown ann /etc/salt/pki/minion/minion.pem");
    const before = await lab.must(LIST);
    const context = await contextOf(lab, (await saltifyProject(lab)).dir, "files");
    expect(await restoreMinionFiles(context, "edit")).toBe(false);

    const keys = { privateKey: "new key\n", publicKey: "new half\n" };
    await replaceMinionFiles(context, "edit", { minion: "id: first\n", grains: "a: 1\n" });
    const backup = await replaceMinionFiles(context, "edit", { minion: "id: new\n", keys });
    expect((await lab.must(LIST)).trim().split("\n")).toEqual([
      ...["./grains root 644", "a: 1", "./minion root 640", "id: new"],
      ...["./pki/minion/minion.pem ann 400", "new key", "./pki/minion/minion.pub root 644", "new half"],
    ]);
    expect(await lab.must(`stat -c %a ${backup}`)).toBe("700\n");

    expect([await restoreMinionFiles(context, "edit"), await lab.must(LIST)]).toEqual([true, before]);
    await dropBackup(context, "edit");
    expect(await lab.exists(backup)).toBe(false);
  });

  test("are copied before a removal, unless saltern wrote them", async () => {
    const lab = await startHost();
    const { dir, run } = await saltifyProject(lab);
    const context = await contextOf(lab, dir, "copied");
    expect((await run("-p", "host", "copied")).code).toBe(0);
    const written = await lab.read("/etc/salt/minion");
    expect(await removeMinion(context, { config: true })).toBeUndefined();
    await lab.write("/etc/salt/minion", `${written}# mine\n`);
    const copy = await removeMinion(context, { config: true });
    expect([await lab.read(`${copy}/minion`), await lab.exists("/etc/salt/minion")]).toEqual([
      `${written}# mine\n`,
      false,
    ]);
  });
});

testWith("root")("a forced command that comes after the login is waited for, up to the connect deadline", async () => {
  const lab = await startHost();
  const context = await contextOf(lab, (await saltifyProject(lab)).dir, "booting");
  await lab.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n");
  const forced = "echo 'echo Please wait while we get your droplet ready; exit 1' >/root/.bashrc";
  await lab.must(forced);
  const impatient = {
    ...context,
    spec: { ...context.spec, settings: { ...context.spec.settings, ssh_connect_timeout: 0 } },
  };
  await expect(settledState(impatient, true)).rejects.toMatchObject({ code: "ssh-no-shell" });
  const settled = settledState(context, true);
  await eventually(() => context.notices.join()).toMatch(/first boot[\s\S]*get your droplet ready/);
  await lab.must(": >/root/.bashrc");
  await lab.restartSshd();
  expect(await settled).toMatchObject({
    addresses: expect.arrayContaining([lab.address]),
    machineId: "0123456789abcdef0123456789abcdef",
  });
});

testWith("root", "moto")("no copy stays of the key and id that a new machine's image had", async () => {
  const { privateKey, publicKey } = await keyPair();
  const setup = `mkdir -p /etc/salt/pki/minion; cd /etc/salt; echo golden >minion_id; echo 'log_level: info' >minion
echo '${privateKey}' >pki/minion/minion.pem; echo '${publicKey}' >pki/minion/minion.pub`;
  const ec2 = await startEc2({ hosts: { setup } });
  const { json, stderr } = await (await ec2Project(ec2)).run("-p", "web", "cloned");
  expect(json.cloned, stderr).toMatchObject({ verified: "ping" });
  const [lab] = ec2.hosts.values();
  const traces = `grep -rlF -e golden -e '${privateKey.split("\n")[2]}' /etc/salt* || :`;
  expect([await lab.must(traces), await lab.must(`ls ${json.cloned.backup}`)]).toEqual(["", "minion\n"]);
});

testWith("root", "systemd")(
  "an upgrade keeps the minion's configuration and key",
  async ({ skip }) => {
    skip(!(await repository()).versions.includes(OLDER), "needs the packages of an older Salt");
    const lab = await startSystemdHost();
    const { dir, must } = await systemdProject(lab, { salt_version: OLDER });
    await must("-p", "host", "older");
    await lab.must("echo '# mine' >>/etc/salt/minion");
    const record = {
      value: {},
      save: async (changes) => Object.assign(record.value, changes),
      confirm: async () => {},
    };
    const script = { path: "bootstrap-salt.sh", content: Buffer.from(bootstrapScript()) };
    const context = { ...(await contextOf(lab, dir, "older")), record, opts: {}, pillar: async () => ({}) };
    const before = await probe(context);
    const { started, ...versions } = await upgradeSalt(context, script, PACKAGED.version);
    await verifyHost(context, { level: "connected", publicKey: before.publicKey, started });
    const after = await probe(context);
    expect([versions, record.value]).toEqual([
      { from: OLDER, to: PACKAGED.version },
      { saltVersion: PACKAGED.version },
    ]);
    expect([after.files[0].text, after.pids.minion === before.pids.minion]).toEqual([before.files[0].text, false]);
    await must("verify", "older");
    expect((await restartAndWatch(context)).logFrom).toBeGreaterThanOrEqual(after.logSize);
    expect((await probe(context)).servicePid).not.toBe(after.servicePid);
    await lab.stop();
  },
  600_000,
);
