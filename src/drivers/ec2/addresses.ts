import { isIP } from "node:net";
import type { Address, InstanceNetworkInterface } from "@aws-sdk/client-ec2";
import { CloudError, entryFor, intentFor, makeOnce, refusedWith, whenShown } from "../kit/index.js";
import { filters } from "./api.js";
import { NOT_FOUND } from "./failure.js";
import { type Entry, entries, fulfil, note } from "./journal.js";
import type { Region } from "./region.js";
import type { Ec2Request } from "./request.js";
import type { InterfaceSettings } from "./settings.js";
import { inSlot, SLOT_TAG, TOKEN_TAG, tagged } from "./tags.js";

/** Which Elastic IPs an interface asks for. As in salt-cloud, `AssociatePublicIpAddress` rules them out. */
export function elasticIpsOf(card: InterfaceSettings): { any: boolean; existing?: string; forAll?: boolean } {
  if (card.AssociatePublicIpAddress !== undefined) return { any: false };
  if (card.associate_eip) return { any: true, existing: card.associate_eip };
  return card.allocate_new_eip ? { any: true } : { any: Boolean(card.allocate_new_eips), forAll: true };
}

export function addressFilter(idOrIp: string): Record<string, string> {
  return { [isIP(idOrIp) ? "public-ip" : "allocation-id"]: idOrIp };
}

export async function findAddresses(
  region: Region,
  wanted: Record<string, string>,
  signal: AbortSignal,
): Promise<Address[]> {
  return (await region.call("DescribeAddresses", { Filters: filters(wanted) }, signal)).Addresses ?? [];
}

/** AllocateAddress takes no client token, so after a lost reply the tag must have had time to show before a repeat. */
async function allocate(region: Region, request: Ec2Request, slot: string): Promise<string> {
  const { spec, labels, journal, resumed, signal } = request;
  const made = entries(journal, "address").find(({ data }) => data?.slot === slot);
  if (made) return made.id;
  const pending: Entry = { kind: "address-request", id: slot, data: { location: region.region } };
  const find = async () => (await findAddresses(region, inSlot(labels.token, slot), signal))[0];
  const TagSpecifications = [tagged("elastic-ip", { Name: spec.name, [TOKEN_TAG]: labels.token, [SLOT_TAG]: slot })];
  const options = { atMostOnce: true, intent: intentFor(journal, pending) };
  const make = (): Promise<Address> =>
    region.call("AllocateAddress", { Domain: "vpc", TagSpecifications }, signal, options);
  const doubtMs = entryFor(journal, pending) ? region.consistencyMs : resumed ? 0 : undefined;
  const address = await makeOnce({ make, find, doubtMs, signal }, region.patience);
  await fulfil(journal, pending, "address", address.AllocationId ?? "");
  return address.AllocationId ?? "";
}

/** Gives the public address, once it belongs to that interface. It is never taken from another. */
async function associate(
  region: Region,
  request: Ec2Request,
  idOrIp: string,
  NetworkInterfaceId: string,
  PrivateIpAddress?: string,
): Promise<string> {
  const { journal, signal } = request;
  const find = async () => (await findAddresses(region, addressFilter(idOrIp), signal))[0];
  const address = await whenShown(find, region.consistencyMs, signal);
  if (!address) throw new CloudError("not-in-cloud", `There is no Elastic IP ${idOrIp} in ${region.region}.`);
  const { AllocationId = "", PublicIp = "" } = address;
  if (address.NetworkInterfaceId === NetworkInterfaceId) return PublicIp;
  await note(journal, { kind: "address-association", id: AllocationId, data: { interface: NetworkInterfaceId } });
  const input = { AllocationId, NetworkInterfaceId, PrivateIpAddress, AllowReassociation: false };
  await region.call("AssociateAddress", input, signal, { lagging: NOT_FOUND }).catch(async (error) => {
    if (!refusedWith(error, /AlreadyAssociated$/) || (await find())?.NetworkInterfaceId !== NetworkInterfaceId)
      throw error;
  });
  return PublicIp;
}

/** Gives an interface its Elastic IPs, and resolves to their addresses. */
export async function provideAddresses(
  region: Region,
  request: Ec2Request,
  card: InterfaceSettings,
  attached: InstanceNetworkInterface,
): Promise<string[]> {
  const { any, existing, forAll } = elasticIpsOf(card);
  const { NetworkInterfaceId = "", PrivateIpAddress, PrivateIpAddresses = [] } = attached;
  if (!any) return [];
  if (existing) return [await associate(region, request, existing, NetworkInterfaceId)];
  const others = forAll ? PrivateIpAddresses.map((one) => one.PrivateIpAddress) : [];
  const given: string[] = [];
  for (const inner of new Set([PrivateIpAddress, ...others])) {
    const id = await allocate(region, request, `${card.DeviceIndex}/${inner}`);
    given.push(await associate(region, request, id, NetworkInterfaceId, inner));
  }
  return given;
}
