// An account in moto, with the behaviour of EC2 that moto lacks.
import { randomInt } from "node:crypto";
import { startHost } from "../host.mjs";
import { PREFIX_LENGTH, reserveAddress } from "../network.mjs";
import { askMoto } from "./moto.mjs";
import { editItems, field, fields, refusal, success } from "./xml.mjs";

const MOTO_PUBLIC_ADDRESS = /\b54\.214\.\d+\.\d+\b/g;
const MAKES = { RunInstances: "instanceId", CreateVolume: "volumeId", AllocateAddress: "allocationId" };
const LISTS = { DescribeInstances: "instanceId", DescribeVolumes: "volumeId", DescribeAddresses: "allocationId" };
const NOT_FOUND = { i: "InvalidInstanceID", vol: "InvalidVolume", eipalloc: "InvalidAllocationID" };

const MISMATCH = refusal("IdempotentParameterMismatch", "The token has been used before.");

const keysWith = (params, value) => Object.keys(params).filter((key) => params[key] === value);
const under = (params, prefix) => Object.entries(params).filter(([key]) => key.startsWith(prefix));

/** EC2 deletes the interface that a plain launch gets with its instance. moto does so only if it is spelled out. */
function withInterface({ SubnetId, ...params }) {
  if (!SubnetId) return params;
  const card = Object.entries({ SubnetId, DeviceIndex: 0, DeleteOnTermination: true });
  return { ...params, ...Object.fromEntries(card.map(([key, value]) => [`NetworkInterface.1.${key}`, value])) };
}

function withOnlyIpv6(xml, address) {
  return xml
    .replace(/<(privateIpAddress|ipAddress|publicIp)>[^<]*<\/\1>/g, "")
    .replace(/<ipv6AddressesSet(\/>|>.*?<\/ipv6AddressesSet>)/gs, "")
    .replace(
      "<networkInterfaceId>",
      `<ipv6AddressesSet><item><ipv6Address>${address}</ipv6Address></item></ipv6AddressesSet>$&`,
    );
}

export class Account {
  id = `${randomInt(1e11, 1e12)}`;
  /** Lab hosts, by instance id. */
  hosts = new Map();
  /** The ids of spot requests that have not been cancelled, by instance id. */
  spotRequests = new Map();
  /** The ids of instances that a listing misses unless it names them. */
  unlisted = new Set();
  /** When each instance profile was made. Any other is taken to be old. */
  profiles = new Map();
  #spotRequestOf = new Map();
  #options;
  #tokens = new Map();
  #publicKeys = new Map();
  #publicAddresses = new Map();
  #monitored = new Set();
  #madeAt = new Map();

  /** `options` is read at each request, so it may be changed. */
  constructor(options) {
    this.#options = options;
  }

  /** What a client gets: `direct`, with late visibility. */
  async answer(request) {
    const { action, params } = request;
    if (action === "GetCallerIdentity") {
      return success(action, `<GetCallerIdentityResult><Account>${this.id}</Account></GetCallerIdentityResult>`);
    }
    const late = Object.values(params).find((value) => this.#younger(value, this.#options.lagMs));
    if (late && (!LISTS[action] || params["InstanceId.1"])) {
      return refusal(`${NOT_FOUND[late.split("-")[0]]}.NotFound`, `The ID '${late}' does not exist`);
    }
    const [profile, { spotLagMs, profileLagMs }] = [params["IamInstanceProfile.Name"], this.#options];
    if (performance.now() - this.profiles.get(profile) < profileLagMs) {
      return refusal("InvalidParameterValue", `Value (${profile}) for parameter iamInstanceProfile.name is invalid.`);
    }
    if (this.#younger(params["SpotInstanceRequestId.1"]?.replace("sir-", "i-"), spotLagMs)) {
      return refusal("InvalidSpotInstanceRequestID.NotFound", "The spot instance request does not exist");
    }
    const paged = action === "DescribeInstances" && params.MaxResults && this.#options.pageSize;
    const reply = await this.direct(paged ? { ...request, params: { ...params, MaxResults: paged } } : request);
    if (!LISTS[action]) return reply;
    const shown = (item) => {
      const id = field(item, LISTS[action]);
      if (this.#younger(id, this.#options.lagMs)) return "";
      if (this.unlisted.has(id) && keysWith(params, id).length === 0) return "";
      if (!this.#younger(id, this.#options.pendingMs)) return item;
      return item.replaceAll("<code>16</code><name>running</name>", "<code>0</code><name>pending</name>");
    };
    return { ...reply, xml: editItems(reply.xml, shown) };
  }

  async direct(request) {
    const reply = await this.#oncePerToken(request);
    return { ...reply, xml: reply.xml.replace(MOTO_PUBLIC_ADDRESS, (address) => this.#ours(address)) };
  }

  async stopHosts(ids = [...this.hosts.keys()]) {
    await Promise.all(ids.map((id) => this.hosts.get(id)?.stop()));
    for (const id of ids) this.hosts.delete(id);
  }

  #younger(id, ms = 0) {
    return performance.now() - this.#madeAt.get(id) < ms;
  }

  /** moto's public addresses are somebody's on the internet, so no client gets to see them. */
  #ours(address) {
    if (!this.#options.hosts) return address.replace("54.", "127.");
    if (!this.#publicAddresses.has(address)) this.#publicAddresses.set(address, reserveAddress());
    return this.#publicAddresses.get(address);
  }

  #moto({ region, service }, params) {
    return askMoto({ account: this.id, region, service }, params);
  }

  async #oncePerToken(request) {
    const { action, region, params } = request;
    if (!params.ClientToken || !MAKES[action]) return this.#carryOut(request);
    const key = [action, region, params.ClientToken].join();
    const asked = JSON.stringify(params);
    const first = this.#tokens.get(key) ?? { asked };
    // A launch that found no capacity made nothing, but its token stays bound to its parameters.
    if (!first.reply && first.asked !== asked) return MISMATCH;
    first.reply ??= this.#carryOut(request);
    this.#tokens.set(key, first);
    const reply = await first.reply;
    if (reply.status !== 200) first.reply = undefined;
    if (reply.status !== 200 && !reply.xml.includes("InsufficientInstanceCapacity")) this.#tokens.delete(key);
    return first.asked === asked ? reply : MISMATCH;
  }

  async #carryOut(request) {
    const { action, region, params } = request;
    if (action === "DescribeInstances") return this.#describeInstances(request);
    if (action === "CancelSpotInstanceRequests") return this.#cancelSpotRequest(params["SpotInstanceRequestId.1"]);
    if (/^(M|Unm)onitorInstances$/.test(action)) {
      this.#monitored[action === "MonitorInstances" ? "add" : "delete"](params["InstanceId.1"]);
      return success(action, "");
    }
    if (action === "RunInstances" && this.#options.soldOut?.includes(params.InstanceType)) {
      return refusal("InsufficientInstanceCapacity", "We currently do not have sufficient capacity.", 500);
    }
    if (action === "GetConsoleOutput" && params.Latest === "true" && this.#options.nitro === false) {
      return refusal("UnsupportedOperation", "This instance does not support retrieving latest console output.");
    }
    const keyName = `${region}/${params.KeyName}`;
    if (action === "RunInstances" && params.KeyName && !this.#publicKeys.has(keyName)) {
      return refusal("InvalidKeyPair.NotFound", `The key pair '${params.KeyName}' does not exist`);
    }
    const reply = await this.#moto(
      request,
      action === "RunInstances" ? withInterface(this.#withoutProfile(params)) : params,
    );
    if (reply.status !== 200) return reply;
    if (MAKES[action]) for (const id of fields(reply.xml, MAKES[action])) this.#madeAt.set(id, performance.now());
    if (action === "RunInstances") await this.#finishLaunch(request, reply.xml, this.#publicKeys.get(keyName));
    if (action === "TerminateInstances") await this.stopHosts(fields(reply.xml, "instanceId"));
    if (action === "ImportKeyPair") this.#publicKeys.set(keyName, atob(params.PublicKeyMaterial));
    if (action === "CreateKeyPair") this.#publicKeys.set(keyName, undefined);
    if (action === "DeleteKeyPair") this.#publicKeys.delete(keyName);
    const published = params.Latest === "true" || !this.#younger(params.InstanceId, this.#options.consoleLagMs);
    return action === "GetConsoleOutput" && published ? this.#withHostKey(reply, params.InstanceId) : reply;
  }

  /** moto wants an instance profile to exist in its IAM. */
  #withoutProfile({ "IamInstanceProfile.Name": name, ...params }) {
    return name === undefined || this.profiles.has(name) ? params : { ...params, "IamInstanceProfile.Name": name };
  }

  async #describeInstances(request) {
    const ownFilters = {
      "client-token": (item) => field(item, "clientToken"),
      "spot-instance-request-id": (item) => this.#spotRequestOf.get(field(item, "instanceId")),
    };
    const [name, kind] = Object.entries(request.params).find(([, value]) => Object.hasOwn(ownFilters, value)) ?? [];
    const filter = name ? Object.fromEntries(under(request.params, name.slice(0, -4))) : {};
    const rest = Object.entries(request.params).filter(([key]) => !(key in filter));
    const reply = await this.#moto(request, Object.fromEntries(rest));
    const shown = (item) => {
      if (name && !Object.values(filter).includes(ownFilters[kind](item))) return "";
      const id = field(item, "instanceId");
      const spot = this.#spotRequestOf.get(id);
      let edited = this.#monitored.has(id) ? item.replace(/(?<=<monitoring><state>)disabled/, "enabled") : item;
      if (this.#options.ipv6Only) edited = withOnlyIpv6(edited, this.hosts.get(id)?.address6 ?? "2001:db8::7");
      return spot ? edited.replace("<imageId>", `<spotInstanceRequestId>${spot}</spotInstanceRequestId>$&`) : edited;
    };
    return { ...reply, xml: editItems(reply.xml, shown) };
  }

  /** Makes `successor` the work of the spot request that launched `id`. */
  succeed(id, successor) {
    this.#spotRequestOf.set(successor, this.#spotRequestOf.get(id));
  }

  #cancelSpotRequest(id) {
    this.spotRequests.delete(id.replace("sir-", "i-"));
    const item = `<item><spotInstanceRequestId>${id}</spotInstanceRequestId><state>cancelled</state></item>`;
    return success("CancelSpotInstanceRequests", `<spotInstanceRequestSet>${item}</spotInstanceRequestSet>`);
  }

  async #finishLaunch(request, xml, publicKey) {
    const { params } = request;
    const id = field(xml, "instanceId");
    if (params["InstanceMarketOptions.MarketType"]) {
      for (const requests of [this.spotRequests, this.#spotRequestOf]) requests.set(id, id.replace("i-", "sir-"));
    }
    if (params.DisableApiTermination === "true") {
      const protect = { Action: "ModifyInstanceAttribute", InstanceId: id, "DisableApiTermination.Value": "true" };
      await this.#moto(request, protect);
    }
    const prefix = keysWith(params, "network-interface")[0]?.replace("ResourceType", "");
    const made = fields(xml, "networkInterfaceId").filter((card) => keysWith(params, card).length === 0);
    for (const card of prefix ? made : []) {
      const tags = under(params, `${prefix}Tag.`).map(([key, value]) => [key.slice(prefix.length), value]);
      await this.#moto(request, { Action: "CreateTags", "ResourceId.1": card, ...Object.fromEntries(tags) });
    }
    if (this.#options.hosts) await this.#boot(id, xml, publicKey);
  }

  async #boot(id, xml, publicKey) {
    const { setup = "", ...options } = this.#options.hosts === true ? {} : this.#options.hosts;
    const [outer] = xml.match(MOTO_PUBLIC_ADDRESS) ?? [];
    const host = await startHost({
      users: { "ec2-user": { sudo: true } },
      ...options,
      address: field(xml, "privateIpAddress"),
      authorizedKeys: publicKey ? [publicKey.trim()] : [],
      setup: `${outer ? `ip address add ${this.#ours(outer)}/${PREFIX_LENGTH} dev eth0` : ""}\n${setup}`,
    });
    this.hosts.set(id, host);
  }

  #withHostKey(reply, id) {
    const key = this.#options.consoleHostKey ?? this.hosts.get(id)?.hostKey;
    if (!key) return reply;
    const lines = ["-----BEGIN SSH HOST KEY KEYS-----", `${key} root@${id}`, "-----END SSH HOST KEY KEYS-----"];
    const output = btoa(`${atob(field(reply.xml, "output"))}${lines.join("\r\n")}\r\n`);
    return { ...reply, xml: reply.xml.replace(/<output>[^<]*/, `<output>${output}`) };
  }
}
