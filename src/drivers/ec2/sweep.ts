import type { Address } from "@aws-sdk/client-ec2";
import {
  type DestroyRequest,
  entryFor,
  forget,
  type Journal,
  lagLeft,
  type Mapping,
  messageOf,
  whenShown,
} from "../kit/index.js";
import { addressFilter, findAddresses } from "./addresses.js";
import { filters } from "./api.js";
import { allow, NOT_FOUND } from "./failure.js";
import { type Entry, entries, fulfil, type Kind } from "./journal.js";
import { removeLoginKey } from "./launch.js";
import type { Seen } from "./machine.js";
import { CHANGE_TIMEOUT_MS, type Region } from "./region.js";
import { inSlot, TOKEN_TAG } from "./tags.js";
import { detachVolume } from "./volumes.js";
import { setOf } from "./xml.js";

/** Removes what was made around one instance. One failure stops nothing else, and is listed by id. */
export class Sweep {
  readonly #region: Region;
  readonly #request: DestroyRequest;
  readonly #journal: Journal;
  readonly #signal: AbortSignal;
  readonly #instance: Seen | undefined;
  readonly #token: string | undefined;
  readonly #leftBehind: string[] = [];

  constructor(region: Region, request: DestroyRequest, instance: Seen | undefined) {
    this.#region = region;
    this.#request = request;
    this.#journal = request.journal;
    this.#signal = request.signal;
    this.#instance = instance;
    this.#token = request.token ?? request.machine?.labels.token;
  }

  async cancelSpotRequest(): Promise<Mapping> {
    const id = this.#instance?.SpotInstanceRequestId ?? entries(this.#journal, "spot-request")[0]?.id;
    const output: Mapping = {};
    if (!id) return output;
    await this.#try(`spot request ${id}`, [{ kind: "spot-request", id }], async () => {
      const reply = await this.#region
        .call("CancelSpotInstanceRequests", { SpotInstanceRequestIds: [id] }, this.#signal)
        .catch(allow(NOT_FOUND));
      if (reply) output.spotInstance = setOf([reply], "spotInstanceRequestSet")[0];
    });
    return output;
  }

  /** On a plain destroy, volumes and interfaces go or stay as the user's settings marked them. */
  async afterTermination(): Promise<string[]> {
    for (const { id } of entries(this.#journal, "key-pair")) {
      await this.#try(`key pair ${id}`, [], () => removeLoginKey(this.#region, this.#journal, this.#signal));
    }
    await this.#removeAddresses();
    if (this.#request.rollback) {
      // A starting instance does not show its disks yet, so what outlives it is known only once it has ended.
      if (this.#instance && !this.#instance.BlockDeviceMappings?.length) {
        await this.#try(`the volumes of instance ${this.#instance.id}`, [], () => this.#terminated());
      }
      await this.#removeVolumes();
      await this.#removeInterfaces();
    } else await forget(this.#journal, ...entries(this.#journal, "volume", "volume-request"));
    await forget(this.#journal, ...entries(this.#journal, "volume-attachment"));
    return this.#leftBehind;
  }

  /** Leaves an adopted instance as it was found. */
  async giveBack(): Promise<string[]> {
    await this.#removeAddresses();
    for (const entry of entries(this.#journal, "volume-attachment")) {
      await this.#try(`the attachment of volume ${entry.id}`, [entry], () =>
        detachVolume(this.#region, entry.id, entry.data?.instance ?? "", this.#signal).catch(allow(NOT_FOUND)),
      );
    }
    await this.#removeVolumes();
    for (const entry of entries(this.#journal, "adoption")) {
      await this.#try(`our tags on instance ${entry.id}`, [entry], () => this.#restoreTags(entry));
    }
    return this.#leftBehind;
  }

  async #try(what: string, settles: Entry[], remove: () => Promise<unknown>): Promise<void> {
    try {
      await remove();
      await forget(this.#journal, ...settles);
    } catch (error) {
      this.#leftBehind.push(`${what}: ${messageOf(error)}`);
    }
  }

  /** The ids in the journal, those that carry the token, and those of calls whose reply was lost. */
  async #made(
    kind: "volume" | "address",
    find: (wanted: Record<string, string>) => Promise<string[]>,
  ): Promise<Set<string>> {
    const ids = new Set(entries(this.#journal, kind).map(({ id }) => id));
    const token = this.#token;
    if (!token) return ids;
    await this.#try(`any ${kind} tagged ${TOKEN_TAG}=${token}`, [], async () => {
      for (const request of entries(this.#journal, `${kind}-request`)) {
        const first = async () => (await find(inSlot(token, request.id)))[0];
        const id = await whenShown(first, this.#region.consistencyMs, this.#signal);
        if (id) await fulfil(this.#journal, request, kind, id);
        else await forget(this.#journal, request);
      }
      for (const id of await find({ [`tag:${TOKEN_TAG}`]: token })) ids.add(id);
    });
    for (const { id } of entries(this.#journal, kind)) ids.add(id);
    return ids;
  }

  #lagLeft(kind: Kind, id: string): number {
    return lagLeft(entryFor(this.#journal, { kind, id }), this.#region.consistencyMs);
  }

  async #removeAddresses(): Promise<void> {
    const [region, signal] = [this.#region, this.#signal];
    const find = (wanted: Record<string, string>) => findAddresses(region, wanted, signal);
    const made = await this.#made("address", async (wanted) =>
      (await find(wanted)).map((one) => one.AllocationId ?? ""),
    );
    for (const entry of entries(this.#journal, "address-association")) {
      await this.#try(`the association of address ${entry.id}`, [entry], async () => {
        const [address] = await find(addressFilter(entry.id));
        if (address && address.NetworkInterfaceId === entry.data?.interface) await this.#disassociate(address);
      });
    }
    for (const id of made) {
      await this.#try(`address ${id}`, [{ kind: "address", id }], async () => {
        const first = async () => (await find(addressFilter(id)))[0];
        const address = await whenShown(first, this.#lagLeft("address", id), signal);
        if (address) await this.#release(address);
      });
    }
  }

  async #disassociate({ AssociationId }: Address): Promise<void> {
    if (AssociationId)
      await this.#region.call("DisassociateAddress", { AssociationId }, this.#signal).catch(allow(NOT_FOUND));
  }

  async #release(address: Address): Promise<void> {
    const { AllocationId, InstanceId } = address;
    const ours = [this.#instance, this.#request.machine, ...entries(this.#journal, "instance", "adoption")];
    if (InstanceId && !ours.some((one) => one?.id === InstanceId)) throw new Error(`it now serves ${InstanceId}.`);
    await this.#disassociate(address);
    await this.#region
      .call("ReleaseAddress", { AllocationId }, this.#signal, { lagging: /\.InUse$/ })
      .catch(allow(NOT_FOUND));
  }

  async #terminated(): Promise<void> {
    const id = this.#instance?.id;
    if (!id) return;
    const ended = (seen: Seen | undefined): boolean => !seen || seen.state === "terminated";
    const deadline = { timeoutMs: CHANGE_TIMEOUT_MS, signal: this.#signal };
    await this.#region.byId.until(`instance ${id} to terminate`, id, ended, deadline);
  }

  async #removeVolumes(): Promise<void> {
    const [region, signal] = [this.#region, this.#signal];
    const disks = this.#instance?.BlockDeviceMappings ?? [];
    const find = async (wanted: Record<string, string>) =>
      (await region.volumes(wanted, signal)).map((one) => one.VolumeId ?? "");
    for (const id of await this.#made("volume", find)) {
      await this.#try(`volume ${id}`, [{ kind: "volume", id }], async () => {
        if (disks.some(({ Ebs }) => Ebs?.VolumeId === id && Ebs.DeleteOnTermination)) return;
        await this.#terminated();
        const volume = await region.volumeById.whenShown(id, this.#lagLeft("volume", id), signal);
        if (!volume || volume.State?.startsWith("delet")) return;
        const lagging = /^(VolumeInUse|IncorrectState)$/;
        await region.call("DeleteVolume", { VolumeId: id }, signal, { lagging }).catch(allow(NOT_FOUND));
      });
    }
  }

  async #removeInterfaces(): Promise<void> {
    const [region, signal, token] = [this.#region, this.#signal, this.#token];
    if (!token) return;
    await this.#try(`any network interface tagged ${TOKEN_TAG}=${token}`, [], async () => {
      const pages = await region.pages(
        "DescribeNetworkInterfaces",
        { Filters: filters({ [`tag:${TOKEN_TAG}`]: token }) },
        signal,
      );
      for (const { NetworkInterfaceId, Attachment } of pages.flatMap((page) => page.NetworkInterfaces ?? [])) {
        if (Attachment?.DeleteOnTermination) continue;
        await this.#try(`network interface ${NetworkInterfaceId}`, [], async () => {
          await this.#terminated();
          const lagging = /\.InUse$|^InvalidParameterValue$/;
          await region
            .call("DeleteNetworkInterface", { NetworkInterfaceId }, signal, { lagging })
            .catch(allow(NOT_FOUND));
        });
      }
    });
  }

  async #restoreTags({ id, data }: Entry): Promise<void> {
    const previous = Object.entries(JSON.parse(data?.previous ?? "{}") as Record<string, string | null>);
    const added = previous.flatMap(([Key, value]) => (value === null ? [{ Key }] : []));
    const replaced = previous.flatMap(([Key, Value]) => (Value === null ? [] : [{ Key, Value }]));
    if (added.length > 0) await this.#region.call("DeleteTags", { Resources: [id], Tags: added }, this.#signal);
    if (replaced.length > 0) await this.#region.call("CreateTags", { Resources: [id], Tags: replaced }, this.#signal);
  }
}
