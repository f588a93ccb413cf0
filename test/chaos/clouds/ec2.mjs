// An account in moto, with a stranger's things in it. See ../clouds.mjs for what a cloud offers.
import { setTimeout as pause } from "node:timers/promises";
import { startEc2 } from "../../lab/ec2/index.mjs";
import { field, fields, items, refusal } from "../../lab/ec2/xml.mjs";

function classesOf({ action }) {
  const change = !/^(Describe|Get)/.test(action);
  return { any: true, change, launch: action === "RunInstances", removal: /^(Terminate|Delete|Detach)/.test(action) };
}

async function inflict({ kind, after, status, ms }, next) {
  if (kind === "cloud-throttled") return refusal("RequestLimitExceeded", undefined, 503);
  if (status === 403) return refusal("UnauthorizedOperation", undefined, 403);
  const reply = after ? await next() : undefined;
  if (kind === "cloud-failed") return refusal("InternalError", undefined, 500);
  if (kind === "cloud-lost") return undefined;
  await pause(Math.min(ms, 500));
  return reply ?? next();
}

export default async function ec2({ keyFile }, namesakes, judge) {
  const cloud = await startEc2({ hosts: true });
  // The stranger's instances need no host.
  cloud.options.hosts = false;
  for (const name of ["bystander", ...namesakes]) await cloud.launch(name);
  cloud.options.hosts = true;
  await cloud.call("CreateVolume", { AvailabilityZone: "us-east-1a", Size: 1 });
  const names = new Map();
  let serving = 0;
  async function serve(request, next) {
    const { fault, beforeReply } = judge(classesOf(request));
    const carryOut = async () => {
      const reply = await next();
      const tag = Object.keys(request.params)
        .find((key) => request.params[key] === "Name")
        ?.replace(/Key$/, "Value");
      if (request.action === "RunInstances") names.set(field(reply.xml, "instanceId"), request.params[tag]);
      return reply;
    };
    serving++;
    return (fault ? inflict(fault, carryOut) : carryOut().finally(beforeReply)).finally(() => serving--);
  }
  cloud.intercept("*", serve, Infinity);

  const regions = [cloud.provider.location];
  let show;

  async function lookIn(region) {
    const instances = await cloud.instances({ region });
    const machines = instances.map(({ id, name, state, tags }) => {
      const [marks, root] = [[id, tags["saltern:token"]], cloud.hosts.get(id)?.root];
      return { kind: "machine", id, owner: name, marks, state: JSON.stringify([state, tags]), root };
    });
    // What is attached to an instance is named by naming the instance.
    const parts = async (kind, action, idField) =>
      items(await cloud.call(action, {}, region)).map((xml) => {
        const [id, holder] = [field(xml, idField), machines.find(({ id }) => id === field(xml, "instanceId"))];
        const tokens = fields(xml, "value").filter((value) => /^[0-9a-f]{32}$/.test(value));
        const isData =
          field(xml, "device") === "/dev/sdf" || (kind === "volume" && !holder && field(xml, "size") === "1");
        return {
          kind,
          id,
          isData,
          owner: holder?.owner,
          marks: [id, ...tokens, ...(holder?.marks ?? [])],
          state: holder?.id,
        };
      });
    return [
      ...machines,
      ...(await parts("volume", "DescribeVolumes", "volumeId")),
      ...(await parts("interface", "DescribeNetworkInterfaces", "networkInterfaceId")),
      ...(await parts("login key", "DescribeKeyPairs", "keyName")),
    ];
  }
  return {
    provider: cloud.provider,
    profile: { ...cloud.profile, ssh_username: "ec2-user" },
    extras: { volumes: [{ device: "/dev/sdf", size: 1 }], del_all_vols_on_destroy: true },
    secrets: [cloud.provider.key],
    lag: (ms) => Object.assign(cloud.options, { lagMs: ms }),
    hosts: (name) => [...cloud.hosts].flatMap(([id, host]) => (names.get(id) === name ? host : [])),
    async settle() {
      while (serving > 0) await pause(20);
    },
    look: async () => (await Promise.all(regions.map(lookIn))).flat(),
    hide(id, isOn) {
      if (isOn) show = cloud.hideFromListings(id);
      else show();
    },
    async copy(id, name) {
      cloud.options.hosts = false;
      await cloud.copy(id, { name });
      cloud.options.hosts = true;
    },
    rotated: () => cloud.rotateKey(),
    elsewhere() {
      regions.push("eu-west-1");
      return cloud.profileIn("eu-west-1");
    },
    async adoptable(name) {
      const id = await cloud.launch(name, { DisableApiTermination: "true" });
      names.set(id, name);
      return { id, settings: { instance_id: id, private_key: keyFile } };
    },
    stop: () => cloud.stop(),
  };
}
