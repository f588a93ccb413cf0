// moto takes one request at a time, and slows with each instance. So the calls made for each machine are answered here.
import { publishedLimits } from "../test/lab/ec2/limits.mjs";
import { refusal, success } from "../test/lab/ec2/xml.mjs";

const CODES = { pending: 0, running: 16, "shutting-down": 32, terminated: 48 };

const xmlOf = (fields) =>
  Object.entries(fields)
    .map(([name, value]) => `<${name}>${value}</${name}>`)
    .join("");
const setOf = (items) => items.map((fields) => `<item>${xmlOf(fields)}</item>`).join("");
const stateOf = (name) => xmlOf({ code: CODES[name], name });
const keysLike = (params, pattern) => Object.keys(params).filter((key) => pattern.test(key));

function tagsIn(params, prefix) {
  const keys = keysLike(params, /Tag\.\d+\.Key$/).filter((key) => key.startsWith(prefix));
  return Object.fromEntries(keys.map((key) => [params[key], params[key.replace(/Key$/, "Value")] ?? ""]));
}

/** Takes over the lab's EC2, at the published limits. Gives a function that lists the live instances' names. */
export function quickInstances(fake, { speed, bootMs }) {
  const instances = new Map();
  // Shutting down takes as long as booting.
  const state = ({ ended, since }) => {
    const [during, after] = ended ? ["shutting-down", "terminated"] : ["pending", "running"];
    return (performance.now() - since) * speed < bootMs ? during : after;
  };
  const shown = (instance) => ({
    ...instance.fields,
    instanceState: stateOf(state(instance)),
    tagSet: setOf(Object.entries(instance.tags).map(([key, value]) => ({ key, value }))),
  });
  function matching(params) {
    const tests = keysLike(params, /^Filter\.\d+\.Name$/).map((key) => {
      const name = params[key];
      const values = new Set(keysLike(params, new RegExp(`^${key.slice(0, -4)}Value`)).map((one) => params[one]));
      if (name === "instance-id") return ({ fields }) => values.has(fields.instanceId);
      if (name === "instance-state-name") return (instance) => values.has(state(instance));
      if (name.startsWith("tag:")) return ({ tags }) => values.has(tags[name.slice(4)]);
      throw new Error(`The benchmark knows no filter ${name}.`);
    });
    return [...instances.values()].filter((instance) => tests.every((passes) => passes(instance)));
  }
  const calls = {
    RunInstances(params) {
      const n = instances.size + 1;
      const fields = {
        instanceId: `i-${n.toString(16).padStart(17, "0")}`,
        imageId: params.ImageId,
        instanceType: params.InstanceType,
        clientToken: params.ClientToken,
        privateIpAddress: `127.64.${n >> 8}.${n & 255}`,
      };
      const [specification] = keysLike(params, /ResourceType$/).filter((key) => params[key] === "instance");
      const tags = tagsIn(params, specification.replace("ResourceType", ""));
      instances.set(fields.instanceId, { fields, tags, since: performance.now() });
      return { instancesSet: setOf([shown(instances.get(fields.instanceId))]) };
    },
    DescribeInstances: (params) => ({
      reservationSet: setOf(matching(params).map((instance) => ({ instancesSet: setOf([shown(instance)]) }))),
    }),
    TerminateInstances({ "InstanceId.1": instanceId }) {
      Object.assign(instances.get(instanceId), { ended: true, since: performance.now() });
      return { instancesSet: setOf([{ instanceId, currentState: stateOf("shutting-down") }]) };
    },
    CreateTags(params) {
      Object.assign(instances.get(params["ResourceId.1"]).tags, tagsIn(params, ""));
      return { return: true };
    },
    DescribeInstanceAttribute: () => ({ disableApiTermination: xmlOf({ value: false }) }),
    DescribeAddresses: () => ({ addressesSet: "" }),
  };
  const allowed = publishedLimits(speed);
  const answer = (request, next) => {
    const { action, params } = request;
    if (!allowed(request)) return refusal("RequestLimitExceeded", "Request limit exceeded.", 503);
    return calls[action] ? success(action, xmlOf(calls[action](params))) : next();
  };
  fake.intercept("*", answer, Infinity);
  return () => [...instances.values()].filter(({ ended }) => !ended).map(({ tags }) => tags.Name);
}
