// Steps that use the host's Salt: the stand-in, or real Salt when it is on PATH.
import { expect, test } from "vitest";
import { BRIDGE_ADDRESS, describeWith, startHost, testWith, writeTree } from "../../lab/index.js";
import { startMaster } from "../../lab/salt.js";
import { MASTERLESS, outcomes, project, SLOW } from "./support.js";

const ROOTS = { ...MASTERLESS, file_roots: { base: ["states"] }, pillar_roots: { base: ["pillar"] } };

const WHERE = `import sysconfig
def libraries():
    return sysconfig.get_paths()["purelib"]
`;
// Like Salt's own module for Docker, it loads only if its library was there when the process started.
const CLUSTER = `try:
    import cluster_sdk
except ImportError:
    cluster_sdk = None
def __virtual__():
    return True if cluster_sdk else (False, "cluster_sdk is not installed")
def init():
    return cluster_sdk.init()
`;
const SDK = `import os
def init():
    if not os.path.exists("/asked-once"):
        open("/asked-once", "w").close()
        raise RuntimeError("503 Service Unavailable")
    return "initialised"
`;

describeWith("root")("steps that use Salt", () => {
  test("a step uses the library that the step before installed, and waits out a 503", { timeout: SLOW }, async () => {
    const host = await startHost();
    const post_deploy = [
      { call: "where.libraries", export: "LIBRARIES" },
      { cmd: 'mkdir -p "$LIBRARIES" && printf %s "$SDK" >"$LIBRARIES/cluster_sdk.py"', env: { SDK } },
      { call: "cluster.init", retry: { attempts: 2, interval: 0 } },
    ];
    const files = { "states/_modules/where.py": WHERE, "states/_modules/cluster.py": CLUSTER, "pillar/top.sls": "" };
    const { must } = await project({ ...ROOTS, ssh_host: host.address, post_deploy }, files);
    const { web1 } = (await must("-p", "host", "web1")).result;
    expect(web1).toMatchObject({ deployed: true, verified: "local" });
    expect(web1.post_deploy[2]).toEqual({ name: "cluster.init", outcome: "done", attempts: 2, output: "initialised" });
  });

  test("values reach Salt as they were written, and on no command line", { timeout: SLOW }, async () => {
    const host = await startHost({ users: { ann: { sudo: true } } });
    const texts = ["yes", "010", "", "-x", "a # b", "two\nlines\t'\"\\", "ünï 😀", "{{ 1 }}", "None", "1_000"];
    const kwargs = { text: "007", nested: { list: [1, 1.5, null, false, "no"], "odd key": "#" }, lines: "a\nb" };
    const sls = "/made:\n  file.managed:\n    - contents: {{ pillar['roots'] }} {{ pillar['given'] }}\n";
    const files = {
      "states/app.sls": `${sls}look:\n  cmd.run:\n    - name: ps -eww -o args >/processes\n{{ pillar['given'] }}: test.nop\n`,
      "pillar/top.sls": "base: {'*': [data]}",
      "pillar/data.sls": "roots: from-roots",
    };
    const post_deploy = [
      { call: "test.arg", args: texts, kwargs },
      { call: "cmd.run", args: ["printenv WORD"], env: { WORD: "hush-hush" }, export: { name: "SAID", secret: true } },
      { state: "app", pillar: { given: "${SAID}" } },
    ];
    const { must } = await project({ ...ROOTS, ssh_host: host.address, ssh_username: "ann", post_deploy }, files);
    const { result, stdout, stderr } = await must("-p", "host", "web1");
    expect(result.web1.post_deploy[0].output).toMatchObject({ args: texts, kwargs });
    expect(await host.read("/made")).toBe("from-roots hush-hush\n");
    expect(await host.read("/processes")).toContain("salt-call");
    expect(stdout + stderr + (await host.read("/processes"))).not.toContain("hush-hush");
    expect(
      (await host.exec("su ann -c 'cat /etc/salt/saltern/current/pillar_roots/base/0/data.sls'")).stderr,
    ).toContain("Permission denied");
  });

  test("a failed state, a missing SLS or function, and False each fail", { timeout: SLOW }, async () => {
    const host = await startHost();
    const bad = "fine: test.nop\nbroken:\n  test.fail_without_changes:\n    - comment: the disk is full\n";
    const settings = { ...MASTERLESS, file_roots: { base: ["states"] }, ssh_host: host.address };
    const { saltern, setProfile } = await project(settings, { "states/bad.sls": bad });
    for (const [more, step, words] of [
      [{ post_deploy: [{ state: "bad" }] }, "post_deploy: bad", "broken (test): the disk is full"],
      [{ post_deploy: [{ state: "absent" }] }, "post_deploy: absent", "No matching sls found for 'absent'"],
      [{ post_deploy: [{ call: "test.pin" }] }, "post_deploy: test.pin", "'test.pin' is not available"],
      [{ post_deploy: [{ call: "test.false" }] }, "post_deploy: test.false", "test.false returned False"],
      [{ start_action: "state.apply 'bad'" }, "start_action", "the disk is full"],
    ]) {
      setProfile({ ...settings, ...more });
      const { code, result } = await saltern("-p", "host", "web1");
      expect([code, result.web1.failed_step, result.web1.Error]).toEqual([1, step, expect.stringContaining(words)]);
    }
  });

  test("with a master, modules come through it before the actions and steps", { timeout: SLOW }, async () => {
    const [host, master] = await Promise.all([startHost(), startMaster({ interface: BRIDGE_ADDRESS })]);
    const module = (tag) => ({
      "_modules/mine.py": `def note(word):\n    print(word, file=open("/ran", "a"), flush=True)\n    return "${tag}"\n`,
    });
    writeTree(master.fileRoot, module("old"));
    const { must, saltern } = await project({
      ssh_host: host.address,
      minion: master.minion,
      master_access: master.access,
      post_deploy: [{ call: "mine.note", args: ["step"] }],
      inline_script: ["echo inline >>/ran"],
      start_action: "mine.note action",
      sync_after_install: "modules",
    });
    const { web1 } = (await must("-p", "host", "web1")).result;
    expect(web1).toMatchObject({ verified: "ping", sync_after_install: ["modules.mine"], ret: "old" });
    expect(outcomes(web1)).toEqual(["done"]);
    expect(await host.read("/ran")).toBe("action\ninline\nstep\n");
    writeTree(master.fileRoot, module("newer"));
    expect((await must("call", "web1", "mine.note", "call")).result).toEqual({ web1: "newer" });
    // A real master has just listed its files, and will not look again for 20 s.
    writeTree(master.fileRoot, { "_modules/added.py": "def one():\n    return 1\n" });
    expect((await must("call", "web1", "added.one")).result).toEqual({ web1: 1 });
    for (const fun of ["added.two", "absent.one"]) {
      const { code, stderr } = await saltern("call", "web1", fun);
      expect([code, stderr]).toEqual([1, expect.stringContaining(`'${fun}' is not available`)]);
    }
  });
});

testWith("root", "salt")(
  "custom states, grains and utils of several environments are synced before the first step",
  async () => {
    const host = await startHost();
    const files = {
      "base/_grains/rack.py": 'def rack():\n    return {"rack": 4}\n',
      "base/_states/mine.py":
        'def told(name):\n    return dict(name=name, result=True, changes={}, comment=__salt__["extra.word"]())\n',
      "base/app.sls": "rack-{{ grains['rack'] }}: mine.told",
      "base/_utils/words.py": 'def word():\n    return "from utils"\n',
      "dev/_modules/extra.py": 'def word():\n    return __utils__["words.word"]()\n',
    };
    const file_roots = { base: ["base"], dev: ["dev"] };
    const settings = { ...MASTERLESS, file_roots, ssh_host: host.address, post_deploy: [{ state: "app" }] };
    const { result } = await (await project(settings, files)).must("-p", "host", "web1");
    expect(Object.values(result.web1.post_deploy[0].output)).toMatchObject([{ name: "rack-4", comment: "from utils" }]);
  },
  SLOW,
);
