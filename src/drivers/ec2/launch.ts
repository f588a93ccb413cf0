import { ConfigError, forget, type Journal, SalternError } from "../kit/index.js";
import { allow, NOT_FOUND, refusedWith } from "./failure.js";
import { type Entry, entries, fulfil, intent, note } from "./journal.js";
import type { Region } from "./region.js";
import { type Ec2Request, eventParameters, instanceTags, launchRequest, temporaryKeyName } from "./request.js";
import { Inquiry, resolve } from "./resolve.js";
import { MOST_USERDATA_BYTES } from "./rules.js";
import { TOKEN_TAG, tagged, tagList, tagsOf } from "./tags.js";

const NO_SPOT_YET = /^(SpotMaxPriceTooLow|InsufficientInstanceCapacity|InsufficientCapacity|UnfulfillableCapacity)$/;

async function importLoginKey(region: Region, { labels, journal, signal }: Ec2Request, key: string): Promise<void> {
  const KeyName = temporaryKeyName(labels.token);
  // An earlier attempt may have had another key.
  await removeLoginKey(region, journal, signal);
  const TagSpecifications = [tagged("key-pair", { [TOKEN_TAG]: labels.token })];
  const witness = intent(journal, { kind: "key-pair", id: KeyName, data: { location: region.region } });
  await region
    .call("ImportKeyPair", { KeyName, PublicKeyMaterial: Buffer.from(key), TagSpecifications }, signal, { witness })
    .catch(allow(/^InvalidKeyPair\.Duplicate$/));
}

export async function removeLoginKey(region: Region, journal: Journal, signal: AbortSignal): Promise<void> {
  for (const entry of entries(journal, "key-pair")) {
    await region.call("DeleteKeyPair", { KeyName: entry.id }, signal).catch(allow(NOT_FOUND));
    await forget(journal, entry);
  }
}

async function runInstance(region: Region, request: Ec2Request, pending: Entry): Promise<string> {
  const { spec, labels, journal, loginKey, userdata = "", signal } = request;
  const inquiry = new Inquiry(region, spec, signal);
  const launch = launchRequest(request, await resolve(inquiry));
  if (Buffer.byteLength(userdata) > MOST_USERDATA_BYTES) {
    inquiry.fault(["userdata_template"], "Once rendered, the user data is larger than EC2's 16 KiB.", "Shorten it.");
  }
  if (inquiry.problems.length > 0) throw new ConfigError(inquiry.problems);
  if (loginKey) await importLoginKey(region, request, loginKey);
  request.announce("requesting", "requesting instance", { kwargs: eventParameters(launch), location: region.region });
  const { spot_config, wait_for_spot_timeout, wait_for_spot_interval } = spec.settings;
  if (spot_config) request.announce("waiting_for_spot", "waiting for spot instance");
  const patience = { timeoutMs: wait_for_spot_timeout * 1000, maxIntervalMs: wait_for_spot_interval * 1000 };
  try {
    const reply = await region.call("RunInstances", launch, signal, {
      witness: intent(journal, pending),
      lagging: loginKey ? /^InvalidKeyPair\.NotFound$/ : undefined,
      persist: spot_config && { reasons: NO_SPOT_YET, ...patience },
    });
    return reply.Instances?.[0]?.InstanceId ?? "";
  } catch (error) {
    // The token has launched an instance already, with the settings of that time.
    if (!refusedWith(error, /^IdempotentParameterMismatch$/)) throw error;
    await note(journal, pending);
    const earlier = await region.byToken.whenShown(labels.token, region.consistencyMs, signal);
    if (!earlier) throw error;
    return earlier.id;
  }
}

/** The id of this request's one instance, which is launched unless an earlier attempt did so. */
export async function launch(region: Region, request: Ec2Request): Promise<string> {
  const { spec, labels, journal, resumed, signal } = request;
  const [earlier] = entries(journal, "instance", "instance-request").sort((a, b) => a.kind.localeCompare(b.kind));
  if (earlier?.data && earlier.data.location !== region.region) {
    const message = `${spec.name} was begun in ${earlier.data.location}, and its location is now ${region.region}.`;
    throw new SalternError("location-changed", message, { fix: "Put the location back, or destroy it first." });
  }
  if (earlier?.kind === "instance") return earlier.id;
  const { availability_zone, subnetid, subnetname, network_interfaces: cards = [] } = spec.settings;
  const subnets = cards.map((card) => card.NetworkInterfaceId ?? card.SubnetId ?? card.subnetname);
  const placement = [availability_zone, subnetid, subnetname, ...subnets].join();
  const pending: Entry = { kind: "instance-request", id: labels.token, data: { location: region.region, placement } };
  // A client token holds only within a zone, so repeating it is safe only if the placement is as it was.
  const lagMs = earlier && earlier.data?.placement !== placement ? region.consistencyMs : 0;
  const found = resumed || earlier ? await region.byToken.whenShown(labels.token, lagMs, signal) : undefined;
  const id = found?.id ?? (await runInstance(region, request, pending));
  await fulfil(journal, pending, "instance", id);
  return id;
}

/** Gives an existing instance the name and the labels. The journal keeps the tags that they replace. */
export async function adopt(region: Region, request: Ec2Request, id: string): Promise<string> {
  const { journal, signal } = request;
  const instance = await region.instanceUntil(id, "be shown", () => true, { timeoutMs: region.consistencyMs, signal });
  const [old, tags] = [tagsOf(instance), instanceTags(request)];
  const previous = JSON.stringify(Object.fromEntries(Object.keys(tags).map((key) => [key, old[key] ?? null])));
  await note(journal, { kind: "adoption", id, data: { location: region.region, previous } });
  await region.call("CreateTags", { Resources: [id], Tags: tagList(tags) }, signal);
  return id;
}
