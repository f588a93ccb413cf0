import { expect, test } from "vitest";
import { METAL, RACK, refusal, rosterOf } from "./helpers.js";

test("each host's login lies over roster_defaults and the profile", async () => {
  const files = {
    ...METAL,
    master: "roster_defaults: {user: admin, sudo: true}",
    "cloud.profiles": "rack: {provider: metal, ssh_port: 2200, key_filename: /profile.pem, minion: {master: m}}",
  };
  const text = `010: 127.0.0.1
b: {host: b.test, user: ann, passwd: 0123, port: "22", priv: /b.pem, priv_passwd: yes, sudo: False, timeout: 9}
c: {priv: agent-forwarding, minion_opts: {log_level: debug}}
{% for n in [1] %}d{{ n }}:{% endfor %}`;
  const { machines, warnings } = await rosterOf(text, files, "rack");
  const b = { ssh_host: "b.test", ssh_username: ["ann"], password: "0123", ssh_port: 22, key_filename: "/b.pem" };
  expect(machines).toMatchObject([
    { name: "010", profile: "rack", settings: { ssh_host: "127.0.0.1", ssh_username: ["admin"], ssh_port: 2200 } },
    { name: "b", settings: { ...b, key_passphrase: "yes", sudo: false, ssh_connect_timeout: 9 } },
    { name: "c", settings: { ssh_agent: true, minion: { master: "m", log_level: "debug" } } },
    { name: "d1" },
  ]);
  expect([machines[2].settings.key_filename, warnings]).toEqual([undefined, []]);
});

test("a roster needs no provider, and its SSH options become settings or warnings", async () => {
  const text = `a:
  port: 1
  thin_dir: /x
  password: x
  ssh_options: [StrictHostKeyChecking=no, ProxyJump=ann@bastion:2200, Port=2, Compression=yes]`;
  const { machines, warnings } = await rosterOf(text, {});
  const settings = { ssh_port: 1, host_key_policy: "off", ssh_gateway: "bastion:2200", ssh_gateway_username: "ann" };
  expect(machines).toMatchObject([{ provider: { driver: "saltify" }, settings }]);
  expect(warnings).toEqual(["Compression", "thin_dir", '"passwd"'].map((text) => expect.stringContaining(text)));
});

test.each([
  ["# nobody", "This roster is empty"],
  ["a:\n- host: x", 'roster:1:1: The host "a" must be an address or a mapping'],
  ["a: {port: high}", "roster:1:11: ssh_port must be a number"],
  ["a: {sudo_user: bob}", "sudo_user is not supported"],
  ["a: {ssh_options: ProxyCommand=nc}", "ProxyCommand is not supported"],
  ["a:\nhost: 127.0.0.1\nuser: ann", 'roster:2:1: "host" is indented level with the host above it'],
])("the roster %j is refused", async (text, cause) => {
  expect(await refusal(rosterOf(text))).toContain(cause);
});

test("a roster's hosts cannot take a profile that makes machines", async () => {
  const files = { ...RACK, "cloud.providers": "metal: {driver: ec2}" };
  expect(await refusal(rosterOf("a: 127.0.0.1", files, "rack"))).toContain("makes new machines with ec2");
});
