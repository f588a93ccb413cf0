import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { readSshConfig } from "../../src/ssh/config-file.js";
import { configFor } from "../../src/ssh/user-config.js";
import { succeed, tempDir, testWith, writeTree } from "../lab/index.js";
import { newRun } from "./support.js";

function homeWith(tree) {
  const home = tempDir();
  vi.stubEnv("HOME", home);
  writeTree(join(home, ".ssh"), typeof tree === "function" ? tree(join(home, ".ssh")) : tree);
  return home;
}

testWith("sshd")("~/.ssh/config is read as `ssh -G` reads it", async () => {
  const home = homeWith((dir) => ({
    config: `# a comment
      Host inc*
        Include ${dir}/more/[ab].c* ${dir}/absent
        Port 7
      Host web? !web9 "db"\r
        HostName=%h.example.net
        USER   "ann lee" # not part of it
      Match host *.example.net !originalhost db
        Port = 2022
        ProxyJump a@b:1,c
      Match user bob
        Port 9
      Match final host late.internal
        Port 11
      Host late
        HostName late.internal
        ProxyCommand nc "%h"  %p # stays
      Host *.internal
        Port 12
        HostKeyAlias inner
      Match exec "test %n = run"
        Port 13
      Host direct
        ProxyJump none
      Host *
        User nobody
        ProxyJump last`,
    "more/a.conf": "User bob\nHost inc2 other\n Port 8",
    "more/b.conf": "HostName included",
  }));
  for (const alias of ["web1", "web9", "web10", "db", "inc1", "inc2", "other", "direct", "late", "run"]) {
    const lines = await succeed("ssh", ["-G", "-F", join(home, ".ssh/config"), alias]);
    const theirs = (name) => new RegExp(`^${name} (.*)$`, "m").exec(lines)?.[1];
    const { hostName, user, port = 22, proxyJump, proxyCommand, hostKeyAlias } = configFor(readSshConfig(), alias, {});
    expect([alias, hostName, user, `${port}`, proxyJump, proxyCommand?.command, hostKeyAlias]).toEqual([
      alias,
      ...["hostname", "user", "port", "proxyjump", "proxycommand", "hostkeyalias"].map(theirs),
    ]);
  }
});

test("paths have their tokens filled in, and our own settings beat the file", () => {
  const home = homeWith({ config: "Port 1\nUser a\nIdentityFile ~/%r@%h:%p\nIdentityFile %d/100%%" });
  expect(configFor(readSshConfig(), "web", { user: "b", port: 2 }).identityFiles).toEqual([
    `${home}/b@web:2`,
    `${home}/100%`,
  ]);
});

test.each([
  ["\nPort ssh", /config:2: port must be a number/],
  ["Include config", /config:1: Include goes round in a circle/],
  ["Host web\nProxyJump a\nHost a\nProxyJump web", /ProxyJump \w+ goes round in a circle/],
  ["StrictHostKeyChecking maybe", /must be one of yes/],
  ["HostName a;b\nProxyCommand nc %h %p", /"a;b" cannot stand for %h/],
  ["ProxyJump a:b:c", /is not \[user@\]host\[:port\]/],
])("%j is refused before anything is dialled", async (config, message) => {
  homeWith({ config });
  expect(await newRun().check({ password: "x" }, { host: "web" })).toMatchObject([
    { code: "ssh-config-invalid", message: expect.stringMatching(message) },
  ]);
});

test.each([
  "CanonicalizeHostname yes",
  "BindInterface eth1",
  "ProxyUseFdpass yes\nProxyCommand nc -F %h %p",
  "KnownHostsCommand /bin/keys %H",
  "Match localnetwork 10.0.0.0/8\n HostName inside",
])("%j cannot be followed, and is refused where it applies", async (lines) => {
  homeWith({ config: `Host web\n${lines.replace("Match", "Match originalhost web")}` });
  expect(await newRun().check({ password: "x" }, { host: "web" })).toMatchObject([
    { code: "ssh-config-unsupported", message: expect.stringContaining("config:2: ") },
  ]);
  expect(await newRun().check({ password: "x" }, { host: "db" })).toEqual([]);
});

test.each(["ProxyComand nc %h %p", "StrictHostKeyCheking yes", "Prot 2222", "Hots db"])(
  "the slip %j is refused",
  async (line) => {
    homeWith({ config: `Host other\n${line}` });
    expect(await newRun().check({ password: "x" }, { host: "web" })).toMatchObject([
      { code: "ssh-config-invalid", message: expect.stringContaining(`config:2: ${line.split(" ")[0]} is no option`) },
    ]);
  },
);

testWith("sshd")("no option that ssh has is taken for a slip", async () => {
  homeWith({ config: `Host other\n${await succeed("ssh", ["-G", "-F", "none", "web"])}MACs x\nUseKeychain yes` });
  expect(await newRun().check({ password: "x" }, { host: "web" })).toEqual([]);
});

test("an IdentityFile that is missing is named, if there is no other way in", async () => {
  const home = homeWith({ config: "IdentityFile ~/nokey" });
  expect(await newRun().check({}, { host: "web" })).toMatchObject([
    { code: "ssh-no-login", message: expect.stringContaining(`${home}/nokey does not exist`) },
  ]);
});

test("an Include folder that cannot be read is not taken for an empty one", async () => {
  const folder = join(homeWith({ config: "\nInclude more/*" }), ".ssh/more");
  // A link to itself, since root can read a folder of any mode.
  symlinkSync("more", folder);
  expect(await newRun().check({ password: "x" }, { host: "web" })).toMatchObject([
    { code: "ssh-config-invalid", message: expect.stringContaining(`config:2: the folder ${folder} cannot be read`) },
  ]);
});
