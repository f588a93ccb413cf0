// Which Salt is asked for, and how the script is told. These need no host.
import { expect, test } from "vitest";
import { planInstall, scriptCall } from "../../src/deploy/install-plan.js";
import { startsNoMinion } from "../../src/deploy/intent.js";
import { checkSaltVersion, wantedVersion } from "../../src/deploy/versions.js";
import { open } from "../config/helpers.js";
import { project } from "../fleet/support.js";
import { tempDir } from "../lab/index.js";

const signal = new AbortController().signal;

async function machine(profile: string, ...versions) {
  const dir = tempDir({
    "cloud.providers": "hosts: {driver: saltify}",
    "cloud.profiles": `host: {provider: hosts, ${profile}}`,
  });
  const [spec] = await (await open(dir)).config.fromProfile("host", ["web"]);
  const masters = versions.map((one, index) => {
    const { version, minimumAuthVersion } = typeof one === "object" ? one : { version: one };
    return { label: `master ${index + 1}`, check: async () => ({ version: async () => version, minimumAuthVersion }) };
  });
  return { spec, masters, signal };
}

const host = (state = {}) => ({ has: new Set(), services: [], disabled: [], pids: {}, ...state });
const SYSTEMD = host({ has: new Set(["systemd"]) });
const IMAGE = host({ has: new Set(["systemd", "salt-minion"]), services: ["minion"], saltVersion: "3006.16" });

/** Our words on the script's command line, with ARGS for the user's, or what is done in place of the script. */
async function call(profile, before, masters) {
  const context = await machine(profile, ...masters);
  const plan = planInstall(context.spec, before, await wantedVersion(context));
  if (plan.configureOnly) return "configure";
  const uploaded = { dir: "DIR", content: Buffer.from("bootstrap-salt"), force: false };
  const { flags, installType, downgrade } = scriptCall(context.spec, before, plan, uploaded);
  return [...flags, "ARGS", ...installType, ...(downgrade ? ["(downgrade)"] : [])].join(" ");
}

test.each([
  ["", host(), ["3006.9"], "-c DIR -s 0 ARGS stable 3006.9"],
  ["", SYSTEMD, ["3007.8", "3006.16", "3006.20"], "-c DIR -s 0 -X -d ARGS stable 3006.16"],
  ["salt_version: 3006.10", host(), ["3007.8"], "-c DIR -s 0 ARGS stable 3006.10"],
  ["salt_version: 3006.0", host(), [], "-c DIR -s 0 ARGS stable 3006.0"],
  ["salt_version: latest", IMAGE, ["3007.8"], "-c DIR -s 0 -X -d ARGS"],
  ["script_args: -P -p stable -Hhttp://proxy", host(), ["3007.8"], "-c DIR -s 0 ARGS stable 3007.8"],
  ["script_args: -P git v3007.1", host(), ["3007.8"], "-c DIR -s 0 ARGS"],
  ["script_args: -P; echo", host(), ["3007.8"], "-c DIR -s 0 ARGS"],
  ["script_args: -r", host(), ["3007.8"], "-c DIR -s 0 ARGS"],
  ["script_args: -WX", SYSTEMD, ["3007.8"], "-c DIR -s 0 ARGS stable 3007.8"],
  ["minion: {file_client: local}", host(), [], "-c DIR -s 0 ARGS"],
  ["make_master: true", IMAGE, ["3006.16"], "-c DIR -M -s 0 ARGS stable 3006.16"],
  ["script: mine", IMAGE, ["3006.16"], "-c DIR ARGS"],
  ["deploy_command: sh mine, salt_version: 3006.16", IMAGE, ["3006.16"], "-c DIR ARGS"],
  ["", IMAGE, ["3006.16"], "configure"],
  ["salt_version: 3006", IMAGE, ["3007.8"], "configure"],
  ["script_args: stable 3006.16, script_env: {https_proxy: p}", IMAGE, ["3007.8"], "configure"],
  ["script_args: -p git", IMAGE, ["3006.16"], "-c DIR -s 0 -X -d ARGS stable 3006.16"],
  ["", { ...IMAGE, services: [] }, ["3006.16"], "-c DIR -s 0 -X -d ARGS stable 3006.16"],
  ["", IMAGE, ["3006.1"], "-c DIR -s 0 -X -d ARGS stable 3006.1 (downgrade)"],
])("the script's call, row %#: {%s}", async (profile, before, masters, expected) => {
  expect(await call(profile, before, masters)).toBe(expected);
});

test.each([
  ["-WX", true],
  ["-T /var/tmp -s 1 -X stable", true],
  ["-p X", false],
  ["-pX", false],
  ['-j \'{"a": " -X"}\'', false],
])("script_args %s starts no minion: %s", (script_args, expected) => {
  expect(startsNoMinion({ settings: { script: "bootstrap-salt", script_args } }) === "script_args").toBe(expected);
});

test.each([
  ["", ["3006.0"], undefined],
  ["", [], "master-version-unknown"],
  ["", ["3007.8", undefined], "master-version-unknown"],
  ["salt_version: 3007.8", [undefined], undefined],
  ["script: mine", [], undefined],
  ["", ["3005.1"], "salt-version-unavailable"],
  ["", ["3006.0", "3006.17"], "salt-version-incompatible"],
  ["salt_version: 3007.8", ["3006.0"], "salt-version-incompatible"],
  ["script_args: stable 3006.12", ["3007.3"], "salt-version-incompatible"],
  ["salt_version: 3006.11", ["3006.0"], undefined],
  ["salt_version: 3007.4", ["3006.12"], undefined],
  ["salt_version: latest", ["3006.11"], "salt-version-incompatible"],
  ["salt_version: 3006", ["3006.9"], "salt-version-incompatible"],
  ["salt_version: 3006, script_args: -r", ["3006.9"], undefined],
  ["salt_version: 3006.9", ["3006.16"], undefined],
  ["salt_version: 3006.9", ["3006.17"], "salt-version-incompatible"],
  ["salt_version: 3007.3", ["3008.1"], "salt-version-incompatible"],
  ["salt_version: 3006.9", [{ version: "3006.17", minimumAuthVersion: 2 }], undefined],
])("{%s} under %j is refused as %s", async (profile, masters, code) => {
  expect(await checkSaltVersion(await machine(profile, ...masters)).catch((error) => error.code)).toBe(code);
});

test.each([
  [{ master_access: "none" }, 1, /cannot be learnt[\s\S]*Set salt_version/],
  [{ salt_version: "v3006" }, 64, /cloud\.profiles:\d+.*salt_version/],
  [{ salt_version: "3006", script_args: "stable 3007" }, 64, /salt_version is 3006, but script_args/],
])("%j stops a create before the login", async (profile, code, message) => {
  const { run, records } = project({
    "cloud.providers": {
      hosts: { driver: "saltify", ssh_host: "127.0.0.1", ssh_port: 9, password: "unused-password" },
    },
    "cloud.profiles": { host: { provider: "hosts", ...profile } },
    "cloud.deploy.d/bootstrap-salt.sh": "true",
  });
  expect([await run("-p", "host", "web"), records()]).toMatchObject([
    { code, stderr: expect.stringMatching(message) },
    [],
  ]);
});
