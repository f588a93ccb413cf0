// EC2 for tests: see ../README.md. Nothing here depends on the test runner.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { reserveSubnet } from "../network.mjs";
import { Account } from "./account.mjs";
import { publishedLimits } from "./limits.mjs";
import { field, fields, items, refusal } from "./xml.mjs";

export const IMAGE = "ami-0000000000000deb2";
const REGION = "us-east-1";
const THROTTLED = refusal("RequestLimitExceeded", "Request limit exceeded.", 503);

async function readRequest(incoming) {
  const params = Object.fromEntries(new URLSearchParams(await text(incoming)));
  const { authorization = "", "x-amz-security-token": sessionToken } = incoming.headers;
  const [accessKey, , region = REGION, service = "sts"] =
    /Credential=([^,]+)/.exec(authorization)?.[1].split("/") ?? [];
  const signedAt = Date.parse(incoming.headers["x-amz-date"]?.replace(/(....)(..)(..T..)(..)/, "$1-$2-$3:$4:"));
  return { action: params.Action, params, region, service, accessKey, sessionToken, signedAt };
}

function instanceOf(xml) {
  const [keys, values] = [fields(xml, "key"), [...xml.matchAll(/<value(?:\/>|>[^<]*<\/value>)/g)]];
  const tags = Object.fromEntries(keys.map((key, index) => [key, field(values[index][0], "value") ?? ""]));
  return {
    id: field(xml, "instanceId"),
    name: tags.Name,
    state: /<instanceState>.*?<name>([^<]+)/s.exec(xml)[1],
    address: field(xml, "privateIpAddress"),
    publicAddress: field(xml, "ipAddress"),
    tags,
  };
}

/** A rule decides a request's fate: it gives a reply, or `undefined` to drop the connection. `next` carries it out. */
function faults(rules) {
  function intercept(action, rule, times = 1) {
    const entry = { action, rule, times };
    rules.push(entry);
    return () => {
      entry.times = 0;
    };
  }
  return {
    intercept,
    throttle: (action, { times } = {}) => intercept(action, () => THROTTLED, times),
    lose: (action, { times } = {}) => intercept(action, async (_, next) => void (await next()), times),
    fail(action, { code = "InternalError", message, status, after = false, times } = {}) {
      const reply = refusal(code, message, status ?? (code === "InternalError" ? 500 : 400));
      return intercept(action, async (_, next) => (after ? next().then(() => reply) : reply), times);
    },
    hold(action, { after = false } = {}) {
      let release;
      const released = new Promise((resolve) => {
        release = resolve;
      });
      const reached = new Promise((resolve) => {
        intercept(action, async (request, next) => {
          const reply = after && (await next());
          resolve(request);
          await released;
          return reply || next();
        });
      });
      return { reached, release };
    },
  };
}

/** What a test does behind the client's back: no fault applies, and nothing is counted. */
function backDoor(account, options) {
  async function call(action, params = {}, region = REGION) {
    const { status, xml } = await account.direct({ action, region, params: { Action: action, ...params } });
    if (status !== 200) throw new Error(`The lab's ${action} failed with ${status}: ${xml}`);
    return xml;
  }
  const profiles = new Map();
  async function makeProfile(region) {
    const { vpc, cidr } = options.hosts ? reserveSubnet() : { vpc: "127.64.0.0/16", cidr: "127.64.0.0/20" };
    const VpcId = field(await call("CreateVpc", { CidrBlock: vpc }, region), "vpcId");
    const subnet = { VpcId, CidrBlock: cidr, AvailabilityZone: `${region}a` };
    const SubnetId = field(await call("CreateSubnet", subnet, region), "subnetId");
    await call("ModifySubnetAttribute", { SubnetId, "MapPublicIpOnLaunch.Value": "true" }, region);
    return { image: IMAGE, size: "t3.micro", subnetid: SubnetId, ...(region !== REGION && { location: region }) };
  }
  function profileIn(region) {
    if (!profiles.has(region)) profiles.set(region, makeProfile(region));
    return profiles.get(region);
  }
  async function instances({ region = REGION, all = false } = {}) {
    const reservations = items(await call("DescribeInstances", { MaxResults: 100_000 }, region));
    const found = reservations.flatMap((one) => items(/<instancesSet>.*<\/instancesSet>/s.exec(one)[0]));
    return found.map(instanceOf).filter(({ state }) => all || state !== "terminated");
  }
  async function launch(name, { region = REGION, ...params } = {}) {
    const tag = { ResourceType: "instance", "Tag.1.Key": "Name", "Tag.1.Value": name };
    const tags = Object.entries(name ? tag : {}).map(([key, value]) => [`TagSpecification.1.${key}`, value]);
    const { subnetid } = await profileIn(region);
    const usual = { ImageId: IMAGE, InstanceType: "t3.micro", MinCount: 1, MaxCount: 1, SubnetId: subnetid };
    return field(
      await call("RunInstances", { ...usual, ...Object.fromEntries(tags), ...params }, region),
      "instanceId",
    );
  }
  /** Someone else's instance with the tags of this one, as the console's "launch more like this" makes. */
  async function copy(id, { region = REGION, name } = {}) {
    const { tags } = (await instances({ region, all: true })).find((instance) => instance.id === id);
    const pairs = Object.entries({ ...tags, Name: name ?? tags.Name }).flatMap(([key, value], index) => [
      [`TagSpecification.1.Tag.${index + 1}.Key`, key],
      [`TagSpecification.1.Tag.${index + 1}.Value`, value],
    ]);
    const tagging = { "TagSpecification.1.ResourceType": "instance", ...Object.fromEntries(pairs) };
    return launch(undefined, { region, ClientToken: randomUUID(), ...tagging });
  }
  async function launchSpotSuccessor(id) {
    if (!account.spotRequests.has(id)) throw new Error(`${id} has no open spot request.`);
    const successor = await launch();
    account.succeed(id, successor);
    return successor;
  }
  function hideFromListings(id) {
    account.unlisted.add(id);
    return () => account.unlisted.delete(id);
  }
  const addInstanceProfile = (name) => account.profiles.set(name, performance.now());
  async function inventory(region = REGION) {
    const ids = async (action, name) => items(await call(action, {}, region)).map((item) => field(item, name));
    return [
      ...(await instances({ region })).map(({ id }) => id),
      ...(await ids("DescribeVolumes", "volumeId")),
      ...(await ids("DescribeNetworkInterfaces", "networkInterfaceId")),
      ...(await ids("DescribeAddresses", "allocationId")),
      ...(await ids("DescribeKeyPairs", "keyName")),
      ...account.spotRequests.values(),
    ].sort();
  }
  return {
    call,
    profileIn,
    instances,
    launch,
    copy,
    launchSpotSuccessor,
    hideFromListings,
    addInstanceProfile,
    inventory,
  };
}

export async function startEc2(options = {}) {
  const account = new Account(options);
  const door = backDoor(account, options);
  const [rules, requests, allowed] = [[], [], publishedLimits()];

  const revoked = new Set();

  function turnAway({ accessKey, signedAt }, now) {
    if (Math.abs(signedAt - now) > 15 * 60_000) return refusal("RequestExpired", "Request has expired.");
    return revoked.has(accessKey) ? refusal("AuthFailure", "The credentials could not be validated.", 401) : undefined;
  }

  async function serve(incoming, outgoing) {
    const request = await readRequest(incoming);
    requests.push(request);
    options.onRequest?.(request);
    const next = async () => (!options.limits || allowed(request) ? account.answer(request) : THROTTLED);
    const entry = rules.find(({ action, times }) => times > 0 && (action === "*" || action === request.action));
    if (entry) entry.times -= 1;
    const now = Date.now() + (options.clockSkewMs ?? 0);
    outgoing.setHeader("date", new Date(now).toUTCString());
    const reply = await (turnAway(request, now) ?? (entry ? entry.rule(request, next) : next()));
    request.status = reply?.status;
    if (!reply) return outgoing.destroy();
    outgoing.writeHead(reply.status, { "content-type": "text/xml", ...reply.headers }).end(reply.xml);
  }

  const profile = await door.profileIn(REGION);
  const server = createServer((incoming, outgoing) =>
    serve(incoming, outgoing).catch((error) => outgoing.writeHead(400).end(refusal("LabFault", error.message).xml)),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const url = `http://127.0.0.1:${port}`;
  function down() {
    server.close();
    server.closeAllConnections();
  }
  return {
    ...door,
    ...faults(rules),
    url,
    options,
    provider: { driver: "ec2", id: "AKIALAB", key: "lab-secret-access-key", location: REGION, endpoint: url },
    accountId: account.id,
    rotateKey() {
      revoked.add(this.provider.id);
      this.provider = { ...this.provider, id: `AKIALAB${revoked.size}`, key: `lab-rotated-access-key-${revoked.size}` };
      return this.provider;
    },
    profile,
    hosts: account.hosts,
    requests,
    sent: (action) => requests.filter((request) => request.action === action),
    down,
    up: () => once(server.listen(port, "127.0.0.1"), "listening"),
    stop() {
      down();
      return account.stopHosts();
    },
  };
}
