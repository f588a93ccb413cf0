import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { configFor, readUserConfig } from "../../src/ssh/user-config.js";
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
      Host direct
        ProxyJump none
      Host *
        User nobody
        ProxyJump last`,
    "more/a.conf": "User bob\nHost inc2 other\n Port 8",
    "more/b.conf": "HostName included",
  }));
  for (const alias of ["web1", "web9", "web10", "db", "inc1", "inc2", "other", "direct"]) {
    const lines = await succeed("ssh", ["-G", "-F", join(home, ".ssh/config"), alias]);
    const theirs = (name) => new RegExp(`^${name} (.*)$`, "m").exec(lines)?.[1];
    const { hostName, user, port = 22, proxyJump } = configFor(readUserConfig(), alias, {});
    expect([alias, hostName, user, `${port}`, proxyJump]).toEqual([
      alias,
      ...["hostname", "user", "port", "proxyjump"].map(theirs),
    ]);
  }
});

test("paths have their tokens filled in, and our own settings beat the file", () => {
  const home = homeWith({ config: "Port 1\nUser a\nIdentityFile ~/%r@%h:%p\nIdentityFile %d/100%%" });
  expect(configFor(readUserConfig(), "web", { user: "b", port: 2 }).identityFiles).toEqual([
    `${home}/b@web:2`,
    `${home}/100%`,
  ]);
});

test.each([
  ["\nPort ssh", /config:2: port must be a number/],
  ["Include config", /config:1: Include goes round in a circle/],
  ["Host web\nProxyJump a\nHost a\nProxyJump web", /ProxyJump \w+ goes round in a circle/],
  ["ProxyJump a:b:c", /is not \[user@\]host\[:port\]/],
])("%j is refused before anything is dialled", async (config, message) => {
  homeWith({ config });
  expect(await newRun().check({ password: "x" }, { host: "web" })).toMatchObject([
    { code: "ssh-config-invalid", message: expect.stringMatching(message) },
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
