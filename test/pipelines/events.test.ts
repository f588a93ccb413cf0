// What a user's reactors see on the master's bus.
import { beforeAll, expect, test } from "vitest";
import { project, reaching } from "../fleet/support.js";
import { startEc2 } from "../lab/ec2.js";
import { BRIDGE_ADDRESS, describeWith } from "../lab/index.js";
import { deployScript, eventually, overhear, startMaster } from "../lab/salt.js";

const STAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}$/;
const volumes = [{ device: "/dev/sdf", size: 1 }];
const containing = (fields) => expect.objectContaining(fields);

describeWith("root", "moto")("the salt/cloud events of EC2", () => {
  let ec2;
  let here;
  let heard;

  beforeAll(async () => {
    const master = await startMaster({ interface: BRIDGE_ADDRESS, api: true });
    [ec2, heard] = [await startEc2({ hosts: true }), await overhear(master)];
    here = project({
      "cloud.providers": { aws: { ...ec2.provider, ...reaching(master) } },
      "cloud.profiles": {
        plain: { provider: "aws", ...ec2.profile },
        web: {
          extends: "plain",
          reactor: true,
          volumes,
          block_device_mappings: [{ DeviceName: "/dev/sdg", "Ebs.VolumeSize": 1, tag: { role: "logs" } }],
          script_env: { LICENSE_TOKEN: "not for reactors", MYSQL_PWD: "abc", PROXY: "http://ann:p@ss@proxy:3128" },
          grains: { anything: "plain words" },
          filter_events: { deploying: { keys: ["script_env"] } },
        },
        filtered: {
          extends: "plain",
          deploy: false,
          volumes,
          filter_events: {
            creating: { keys: ["size", "key", "unset"] },
            requesting: { keys: ["location"], use_defaults: false },
            created: { keys: ["name", "size"], use_defaults: false },
          },
        },
      },
      "cloud.deploy.d/deploy.sh": deployScript(),
      "cloud.deploy.d/broken.sh": "#!/bin/sh\necho no space left\nexit 7\n",
      "cloud.providers.d/remote.conf": {
        remote: { ...ec2.provider, ...reaching(master), master_access: { api: master.api }, script: "broken" },
      },
      "cloud.profiles.d/broken.conf": { broken: { provider: "remote", ...ec2.profile } },
    });
  }, 240_000);

  /** Runs saltern, and gives its events as `[NAME/SUFFIX, payload]` once the `last` one is in. */
  async function eventsOf(words, last, code = 0) {
    const before = heard("salt/cloud/").length;
    const run = await here.run(...words.split(" "));
    expect(run.code, run.stderr).toBe(code);
    const since = () => heard("salt/cloud/").slice(before);
    await eventually(() => since().map(({ tag }) => tag)).toContainEqual(expect.stringMatching(last));
    return since().map(({ tag, data: { _stamp, ...payload } }) => {
      expect(_stamp).toMatch(STAMP);
      return [tag.slice("salt/cloud/".length), payload];
    });
  }

  test("a create and a destroy have salt-cloud's order and shapes, and `verified`", async () => {
    const made = await eventsOf("-p web web1", /block_volume/);
    const [{ id, publicAddress: host }] = await ec2.instances();
    const name = "web1";
    const launch = containing({ Action: "RunInstances", ImageId: ec2.profile.image, InstanceType: ec2.profile.size });
    const script_env = { LICENSE_TOKEN: "********", MYSQL_PWD: "********", PROXY: "http://ann:********@proxy:3128" };
    const kwargs = containing({ name, host, script: "deploy", script_env });
    expect(JSON.stringify(made)).not.toMatch(/not for reactors|plain words/);
    expect(made).toEqual([
      ["web1/creating", { event: "starting create", name, profile: "web", provider: "aws:ec2", driver: "ec2" }],
      ["web1/requesting", { event: "requesting instance", kwargs: launch, location: ec2.provider.location }],
      ["web1/querying", { event: "querying instance", instance_id: id }],
      [
        "web1/query_reactor",
        { event: "instance queried", data: [{ instancesSet: { item: containing({ instanceId: id }) } }] },
      ],
      ["web1/tagging", { event: "setting tags", tags: containing({ Name: name }) }],
      ["web1/waiting_for_ssh", { event: "waiting for ssh", ip_address: host }],
      ["web1/ssh_ready_reactor", { event: "ssh is available", ip_address: host }],
      ["web1/attaching_volumes", { event: "attaching volumes", volumes }],
      ["web1/deploying", { event: "executing deploy script", kwargs }],
      ["web1/deploy_script", { event: `web1 has been deployed at ${host}`, name, host }],
      ["web1/verified", { event: "verified minion", name, id: name, verified: "ping" }],
      ["web1/created", { event: "created instance", name, profile: "web", provider: "ec2", instance_id: id, volumes }],
      [
        expect.stringMatching(/^block_volume_vol-\w+\/tagging$/),
        { event: "setting tags", tags: { Name: name, role: "logs" } },
      ],
    ]);
    expect(await eventsOf("-d -y web1 --provider aws", /destroyed$/)).toEqual([
      ["web1/destroying", { event: "destroying instance", name, instance_id: id }],
      ["web1/destroyed", { event: "destroyed instance", name, instance_id: id }],
    ]);
  }, 240_000);

  test("over salt-api they keep their order, and a failure ends in `failed` with no `created`", async () => {
    const events = await eventsOf("-p broken web2", /failed$/, 1);
    const suffixes = "creating requesting querying tagging waiting_for_ssh deploying failed".split(" ");
    expect(events.map(([tag]) => tag)).toEqual(suffixes.map((suffix) => `web2/${suffix}`));
    expect(events.at(-1)[1]).toEqual({
      event: "failed create",
      name: "web2",
      step: "bootstrap",
      error: expect.stringContaining("code 7"),
      outcome: "rolled-back",
    });
  }, 240_000);

  test("filter_events picks the fields, and cannot pick a secret", async () => {
    const { size } = ec2.profile;
    const events = Object.fromEntries(await eventsOf("-p filtered web3", /created$/));
    const usual = { name: "web3", profile: "filtered", provider: "aws:ec2", driver: "ec2" };
    expect(events).toStrictEqual({
      "web3/creating": { event: "starting create", ...usual, size, key: "********" },
      "web3/requesting": { event: "requesting instance", location: ec2.provider.location },
      "web3/querying": expect.anything(),
      "web3/tagging": expect.anything(),
      "web3/attaching_volumes": { event: "attaching volumes", volumes },
      "web3/created": { event: "created instance", name: "web3", size },
    });
  });
});
