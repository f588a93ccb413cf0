import type { RunInstancesRequest } from "@aws-sdk/client-ec2";
import {
  allow,
  type CloudError,
  ConfigError,
  type LaunchRequest,
  refusedWith,
  sha256,
  whenShown,
} from "../kit/index.js";
import { note } from "./journal.js";
import { launchedWith, type Seen } from "./machine.js";
import type { Region } from "./region.js";
import { type Ec2Request, eventParameters, instanceTags, launchRequest } from "./request.js";
import { Inquiry, resolve } from "./resolve.js";
import { MOST_USERDATA_BYTES } from "./rules.js";
import type { Ec2Settings } from "./settings.js";
import { replaceLabels } from "./tagging.js";
import { labelTags, OWN_KEYS, tagsOf } from "./tags.js";

type Request = LaunchRequest<Ec2Settings>;

const NO_SPOT_YET = /^(SpotMaxPriceTooLow|InsufficientInstanceCapacity|InsufficientCapacity|UnfulfillableCapacity)$/;

/** What an earlier attempt launched, once EC2 has had time to show it. */
function earlierInstance(region: Region, { labels: { token }, signal }: Request): Promise<Seen | undefined> {
  const find = async () => (await region.byToken.once(token, signal))?.find((one) => launchedWith(one, token));
  return whenShown(find, region.consistencyMs, signal);
}

async function runInstance(region: Region, request: Request, input: RunInstancesRequest): Promise<string> {
  const { spec, loginKeyId, intent, journal, signal } = request;
  const { spot_config, wait_for_spot_timeout, wait_for_spot_interval } = spec.settings;
  const spotWait = { timeoutMs: wait_for_spot_timeout * 1000, maxIntervalMs: wait_for_spot_interval * 1000 };
  // A key pair or an instance profile that is new is refused for a while.
  const lagging = ({ reason, message }: CloudError): boolean =>
    (Boolean(loginKeyId) && reason === "InvalidKeyPair.NotFound") ||
    (reason === "InvalidParameterValue" && /iam ?instance ?profile/i.test(message));
  const persist = spot_config && { reasons: NO_SPOT_YET, ...spotWait };
  const { Instances } = await region.call("RunInstances", input, signal, { intent, lagging, persist });
  const { InstanceId = "", SpotInstanceRequestId: id } = Instances?.[0] ?? {};
  if (id) await note(journal, { kind: "spot-request", id });
  return InstanceId;
}

export async function launch(region: Region, request: Request): Promise<string> {
  const { spec, labels, userdata = "", earlier, intent, signal } = request;
  const { availability_zone, subnetid, subnetname, spot_config, network_interfaces: cards = [] } = spec.settings;
  const inquiry = new Inquiry(region, spec, signal);
  const input = launchRequest(request, await resolve(inquiry));
  if (Buffer.byteLength(userdata) > MOST_USERDATA_BYTES) {
    inquiry.fault(["userdata_template"], "Once rendered, the user data is larger than EC2's 16 KiB.", "Shorten it.");
  }
  if (inquiry.problems.length > 0) throw new ConfigError(inquiry.problems);

  // A client token holds only within a zone, so repeating it is safe only if the placement is as it was.
  const subnets = cards.map((card) => card.NetworkInterfaceId ?? card.SubnetId ?? card.subnetname);
  const placement = [availability_zone, subnetid, subnetname, ...subnets].join();
  const moved = earlier && earlier.placement !== placement ? await earlierInstance(region, request) : undefined;
  if (moved) return moved.id;

  request.announce("requesting", "requesting instance", { kwargs: eventParameters(input), location: region.region });
  if (spot_config) request.announce("waiting_for_spot", "waiting for spot instance");
  request.remember({ placement });
  try {
    return await runInstance(region, request, input);
  } catch (error) {
    if (!refusedWith(error, /^IdempotentParameterMismatch$/)) throw error;
  }
  // The client token is bound to earlier settings: by an instance, or by a launch that found no capacity.
  await intent.sending();
  const made = await earlierInstance(region, request);
  if (made) return made.id;
  await intent.refused();
  const ClientToken = `${labels.token}-${sha256(JSON.stringify(input)).slice(0, 16)}`;
  request.remember({ placement: ClientToken });
  return runInstance(region, request, { ...input, ClientToken });
}

/** Gives an existing instance the name and the labels. The journal keeps the tags that they replace. */
export async function adopt(region: Region, instance: Seen, request: Ec2Request): Promise<void> {
  const { id, ImageId = "" } = instance;
  const { spec, journal, signal } = request;
  const [old, tags] = [tagsOf(instance), { ...instanceTags(request), ...labelTags({ id }) }];
  const previous = Object.fromEntries([...Object.keys(tags), ...OWN_KEYS].map((key) => [key, old[key] ?? null]));
  await note(journal, { kind: "adoption", id, data: { location: region.region, previous: JSON.stringify(previous) } });
  await replaceLabels(region, instance, tags, signal);
  // Only to choose the login name, so a policy may well not allow it.
  await new Inquiry(region, spec, signal).images({ ImageIds: [ImageId] }).catch(allow(/^UnauthorizedOperation$/));
}
