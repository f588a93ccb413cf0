// --explain refuses what a dry run would refuse without the network.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openSaltern } from "../../src/index.js";
import { folderOf, refusal } from "./helpers.js";

const PROVIDERS = `
metal: {driver: saltify, password: a-password}
aws: {driver: ec2, id: fake-id, key: fake-secret, endpoint: "http://127.0.0.1:9"}
ocean: {driver: digitalocean, personal_access_token: fake-token, api_root: "http://127.0.0.1:9"}
box: {driver: sandbox}`;
const PROFILES = `
host: {provider: metal}
instance: {provider: aws, image: ami-1234abcd, size: t3.micro}
droplet: {provider: ocean, image: debian-12-x64, size: s-1vcpu-1gb, location: fra1}
sand: {provider: box}`;

async function explain(map, files = {}) {
  const dir = folderOf({
    cloud: "state_dir: state",
    "cloud.providers": PROVIDERS,
    "cloud.profiles": PROFILES,
    map,
    ...files,
  });
  const warnings = [];
  const saltern = await openSaltern({
    configDir: dir,
    reporter: ({ problem }) => problem && warnings.push(problem.message),
  });
  const names = Object.keys(await saltern.explain({ map: join(dir, "map") }));
  return { names, warnings, wroteState: existsSync(join(dir, "state")) };
}

test.each([
  ["host: [a: {script: absent}]", 'The deploy script "absent" was not found'],
  ["host: [a: {script: faulty}]", "faulty.sh:1"],
  ["host: [a: {tmp_dir: relative}]", "tmp_dir must be an absolute path"],
  ["host: [a: {file_map: {/absent: /x}}]", "file_map names a file that cannot be read"],
  ["host: [a: {minion: {id: x}}, b: {minion: {id: x}}]", 'would both have the minion id "x"'],
  ["host: [a: {key_filename: cloud.profiles}]", "cloud.profiles"],
  ["host: [a: {wake_on_lan_mac: x}]", "needs a minion to send the packet"],
  ["instance: [a: {userdata_file: /absent}]", "userdata_file cannot be read"],
  ["instance: [a: {image: null}]", "image"],
  ["droplet: [a: {size: null}]", "a has no size"],
  ["droplet: [a_b]", "a_b"],
  ["sand: [a: {script: bootstrap-salt}]", "refuses the real bootstrap-salt"],
])("the map %j is refused", async (map, cause) => {
  expect(await refusal(explain(map, { "cloud.deploy.d/faulty.sh": "{% if %}" }))).toContain(cause);
});

test("a sound map is explained, with no download, no call to a cloud and nothing written", async () => {
  const outcome = await explain("{host: a, instance: b, droplet: c, sand: d}");
  expect(outcome).toEqual({ names: ["a", "b", "c", "d"], warnings: [], wroteState: false });
});

test("user data is not shown, as it may set a password", async () => {
  const map = 'instance: [a: {userdata: "#cloud-config\\npassword: hunter22"}]';
  const dir = folderOf({ "cloud.providers": PROVIDERS, "cloud.profiles": PROFILES, map });
  const { a } = await (await openSaltern({ configDir: dir })).explain({ map: join(dir, "map") });
  expect(a.settings.userdata).toBe("********");
});

test("a login key that this computer lacks, and a provider's key in a profile, are warnings", async () => {
  const { warnings } = await explain("{host: [a: {key_filename: /absent}], instance: [b: {endpoint: other.test}]}");
  expect(warnings).toEqual([expect.stringContaining("/absent"), expect.stringContaining("endpoint differs")]);
});
