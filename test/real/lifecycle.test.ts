// saltern's main job, through the default script, apt and systemd, by each way to reach the master.
// `npm run test:real` makes its tables from what these tests put in `task.meta`.
import { beforeAll, describe, test } from "vitest";
import { describeWith } from "../lab/index.js";
import { PACKAGED, packagedMaster, repository, startSystemdHost, systemdProject } from "../lab/systemd.js";
import { ACCESSES, accessTo } from "./access.js";

const SUDO_USER = { ssh_username: "admin", sudo: true };

async function freshHost(access, settings = {}) {
  const master = await packagedMaster();
  const host = await startSystemdHost({ users: { admin: { sudo: true } } });
  const profile = { ...SUDO_USER, master_access: await accessTo(master, access), ...settings };
  return { host, ...(await systemdProject(host, profile)) };
}

const service = (host, property) => host.must(`systemctl show --value -p ${property} salt-minion`);
const installed = (host) => host.must(`dpkg-query -W -f '\${Version}' salt-minion 2>/dev/null || true`);
const downloads = async (host) => (await repository()).requests.filter(({ from }) => from === host.address);
const keyLists = (master, id) =>
  ["minions", "minions_pre", "minions_denied", "minions_rejected"].filter((list) => master.keys(list).includes(id));

/** What the minion tells its master, with none of saltern's code between them. */
async function versionHeard(master, id) {
  const { stdout } = await master.run("salt", "--out=json", "--static", "-t", "60", id, "test.version");
  return JSON.parse(stdout)[id];
}

/** A stage runs for all accesses at once. Stages take turns, since removing a key makes every minion sign in again. */
function stage(name, claim, body) {
  describe(name, () => {
    for (const access of ACCESSES) {
      test.concurrent(`${claim}, over ${access}`, async (context) => {
        Object.assign(context.task.meta, { stage: name, access });
        await body(access, context);
      });
    }
  });
}

describeWith("root", "systemd")(`a minion of ${PACKAGED.kind} Salt ${PACKAGED.version}`, () => {
  const machines = new Map();

  /** The first stage to ask makes the machine, so that `-t` can pick any one. */
  function created(access) {
    const create = async () => {
      const [machine, id] = [await freshHost(access), `web-${access}`];
      return { ...machine, id, result: (await machine.must("-p", "host", id)).json[id] };
    };
    if (!machines.has(access)) machines.set(access, create());
    return machines.get(access);
  }

  beforeAll(async () => {
    await Promise.all([packagedMaster({ api: ACCESSES.includes("api") }), repository()]);
  });

  stage("create", "installs the master's version, which answers", async (access, { expect, task }) => {
    task.meta.minion = PACKAGED.version;
    const { host, master, id, result } = await created(access);
    expect(result).toMatchObject({ deployed: true, verified: "ping", minion_id: id });
    expect([await installed(host), await versionHeard(master, id)]).toEqual([PACKAGED.version, PACKAGED.version]);
    expect([await service(host, "ActiveState"), keyLists(master, id)]).toEqual(["active\n", ["minions"]]);
    expect(await host.must("find /tmp -name 'minion.pem' -o -name '.saltcloud*'")).toBe("");
  });

  stage("rerun", "verifies it, and changes nothing", async (access, { expect }) => {
    const { host, must, id, result } = await created(access);
    const facts = async () => [await service(host, "InvocationID"), await downloads(host)];
    const before = await facts();
    const { json } = await must("-p", "host", id);
    expect(json[id]).toMatchObject({ verified: "ping", fingerprint: result.fingerprint });
    expect(await facts()).toEqual(before);
  });

  stage("reboot", "brings it back", async (access, { expect }) => {
    const { host, must, id, result } = await created(access);
    const before = await service(host, "InvocationID");
    await host.reboot();
    expect(await service(host, "InvocationID")).not.toBe(before);
    expect((await must("verify", id)).json[id]).toMatchObject({ verified: "ping", fingerprint: result.fingerprint });
  });

  stage("destroy", "removes its key, and it stays off after a reboot", async (access, { expect }) => {
    const { host, master, must, id } = await created(access);
    await must("-dy", id);
    expect([await service(host, "MainPID"), await host.exists("/etc/salt/pki/minion/minion.pem")]).toEqual([
      "0\n",
      false,
    ]);
    await host.reboot();
    expect([await service(host, "MainPID"), keyLists(master, id)]).toEqual(["0\n", []]);
  });

  stage("rollback", "of one that never hears the master leaves no key and no daemon", async (access, { expect }) => {
    const id = `deaf-${access}`;
    const { host, master, run } = await freshHost(access, { minion: { publish_port: 9 }, verify_timeout: 8 });
    const { code, json } = await run("-p", "host", id);
    expect([code, json[id]]).toMatchObject([1, { deployed: false, failed_step: "verify", left_behind: [] }]);
    expect([await installed(host), await service(host, "MainPID")]).toEqual([PACKAGED.version, "0\n"]);
    await host.reboot();
    expect([await service(host, "MainPID"), keyLists(master, id)]).toEqual(["0\n", []]);
    expect(await host.exists("/etc/salt/pki/minion/minion.pem")).toBe(false);
  });

  // The stand-in speaks one protocol whatever its version, so only real Salt can tell which pairs work.
  const others = process.env.SALTERN_LAB_MINIONS?.split(",").filter((version) => version !== PACKAGED.version) ?? [];
  for (const minion of others) {
    const isAfter = (one, other) => one.localeCompare(other, "en", { numeric: true }) > 0;
    // Released masters of the 3008 line turn away the old sign-in protocol.
    const mayBeRefused =
      isAfter(minion, PACKAGED.version) || (isAfter(PACKAGED.version, "3008") && isAfter("3006.12", minion));
    const claim = mayBeRefused ? "works, or is refused before the host is touched" : "works";
    test.concurrent(`pair: salt_version ${minion} ${claim}`, async ({ expect, task }) => {
      task.meta.minion = minion;
      const id = `pair-${minion.replace(".", "-")}`;
      const { host, master, run } = await freshHost(ACCESSES[0], { salt_version: minion });
      const { code, json, stderr } = await run("-p", "host", id);
      task.meta.refused =
        mayBeRefused && json?.[id].failed_step === "check" && json[id].Error.includes(PACKAGED.version);
      if (task.meta.refused) expect([code, await downloads(host), keyLists(master, id)]).toEqual([1, [], []]);
      else expect([code, code || (await versionHeard(master, id))], stderr).toEqual([0, minion]);
      await host.stop();
    });
  }
});
