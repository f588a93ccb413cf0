import type { Address, Volume } from "@aws-sdk/client-ec2";
import { allow, entryFor, forget, type Journal, type Removal, refusedWith, retrying, whenShown } from "../kit/index.js";
import { addressFilter, findAddresses } from "./addresses.js";
import { filters } from "./api.js";
import { cancelSpotRequest, sendTerminate } from "./destroy.js";
import { NOT_FOUND } from "./failure.js";
import { type Entry, entries, fulfil } from "./journal.js";
import { isGone, type Seen } from "./machine.js";
import { CHANGE_TIMEOUT_MS, type Region } from "./region.js";
import { changeTags } from "./tagging.js";
import { inSlot, TOKEN_TAG } from "./tags.js";
import { detachVolume } from "./volumes.js";

const BILLED = "it is detached, and is still billed.";

/** Removes what was made around one instance, and names what stays. */
export async function cleanUp(region: Region, removal: Removal<Seen>): Promise<void> {
  const { id, found, request } = removal;
  const { journal, signal } = request;
  const attachments = new Attachments(region, removal);
  if (request.keepMachine) return attachments.giveBack();
  if (!found || isGone(found)) await cancelSpotRequest(region, removal);
  // EC2 can deny an instance that lives, so one that is to go and is known by id is told to end all the same.
  if (id && !found && (request.machine || request.token)) {
    Object.assign(removal.output, await sendTerminate(region, id, signal).catch(allow(NOT_FOUND)));
  }
  await attachments.afterTermination();
  await forget(journal, ...entries(journal, "volume-attachment"));
  if (removal.leftBehind.length === 0) await forget(journal, ...entries(journal, "adoption"));
}

/** One instance's addresses, volumes and interfaces. */
class Attachments {
  readonly #region: Region;
  readonly #removal: Removal<Seen>;
  readonly #journal: Journal;
  readonly #signal: AbortSignal;
  readonly #token: string | undefined;
  readonly #instanceId: string | undefined;

  constructor(region: Region, removal: Removal<Seen>) {
    const { machine, token = machine?.labels.token, journal, signal } = removal.request;
    this.#region = region;
    this.#removal = removal;
    this.#journal = journal;
    this.#signal = signal;
    this.#token = token ?? entries(journal, "instance")[0]?.data?.token;
    this.#instanceId = removal.id ?? entries(journal, "adoption")[0]?.id;
  }

  async afterTermination(): Promise<void> {
    const { found, request } = this.#removal;
    await this.#removeAddresses();
    // A starting instance does not show its disks yet, so what outlives it is known only once it has ended.
    if (found && !found.BlockDeviceMappings?.length) {
      await this.#removal.attempt(`the volumes of instance ${found.id}`, [], () => this.#terminated());
    }
    await this.#settleVolumes();
    if (request.rollback) await this.#removeInterfaces();
  }

  /** Leaves an adopted instance as it was found. */
  async giveBack(): Promise<void> {
    const [region, removal, signal] = [this.#region, this.#removal, this.#signal];
    await this.#removeAddresses();
    for (const entry of entries(this.#journal, "volume-attachment")) {
      await removal.attempt(`the attachment of volume ${entry.id}`, [entry], () =>
        detachVolume(region, entry.id, entry.data?.instance ?? "", signal).catch(allow(NOT_FOUND)),
      );
    }
    await this.#settleVolumes();
    for (const entry of entries(this.#journal, "adoption")) {
      const previous: Record<string, string | null> = JSON.parse(entry.data?.previous ?? "{}");
      const restored = Object.entries(previous).filter((pair): pair is [string, string] => pair[1] !== null);
      await removal.attempt(`our tags on instance ${entry.id}`, [entry], () =>
        changeTags(region, entry.id, Object.keys(previous), Object.fromEntries(restored), signal),
      );
    }
  }

  /** The ids in the journal, those that carry the token, and those of calls whose reply was lost. */
  async #made(
    kind: "volume" | "address",
    find: (wanted: Record<string, string>) => Promise<string[]>,
  ): Promise<Set<string>> {
    const [journal, token] = [this.#journal, this.#token];
    const tagged: string[] = [];
    if (token) {
      await this.#removal.attempt(`any ${kind} tagged ${TOKEN_TAG}=${token}`, [], async () => {
        for (const request of entries(journal, `${kind}-request`)) {
          const first = async () => (await find(inSlot(token, request.id)))[0];
          const id = await whenShown(first, this.#region.consistencyMs, this.#signal);
          await (id ? fulfil(journal, request, kind, id) : forget(journal, request));
        }
        tagged.push(...(await find({ [`tag:${TOKEN_TAG}`]: token })));
      });
    }
    return new Set([...entries(journal, kind).map(({ id }) => id), ...tagged]);
  }

  #lagLeft(entry: Entry): number {
    return this.#removal.lagLeft(entryFor(this.#journal, entry));
  }

  async #findAddress(id: string): Promise<Address | undefined> {
    return (await findAddresses(this.#region, addressFilter(id), this.#signal))[0];
  }

  /** What an address serves, unless that is nothing, our instance, or an interface that it had and no other has now. */
  #otherUser({ InstanceId, NetworkInterfaceId }: Address): string | undefined {
    if (InstanceId) return InstanceId === this.#instanceId ? undefined : InstanceId;
    const shown = (this.#removal.found?.NetworkInterfaces ?? []).map((card) => card.NetworkInterfaceId);
    const noted = entries(this.#journal, "address-association").map(({ data }) => data?.interface);
    return NetworkInterfaceId && ![...shown, ...noted].includes(NetworkInterfaceId) ? NetworkInterfaceId : undefined;
  }

  async #removeAddresses(): Promise<void> {
    const removal = this.#removal;
    const made = await this.#made("address", async (wanted) =>
      (await findAddresses(this.#region, wanted, this.#signal)).map((one) => one.AllocationId ?? ""),
    );
    for (const id of new Set([...made, ...entries(this.#journal, "address-association").map(({ id }) => id)])) {
      const entry: Entry = { kind: "address", id };
      await removal.attempt(`address ${id}`, [entry, { kind: "address-association", id }], async () => {
        const address = await whenShown(() => this.#findAddress(id), this.#lagLeft(entry), this.#signal);
        if (!address) return;
        const user = this.#otherUser(address);
        if (user) return removal.keep(`address ${id}`, `${address.PublicIp} now serves ${user}.`);
        const { AssociationId } = address;
        if (AssociationId)
          await this.#region.call("DisassociateAddress", { AssociationId }, this.#signal).catch(allow(NOT_FOUND));
        if (made.has(id)) await this.#release(id);
      });
    }
  }

  /** EC2 answers `AuthFailure` both while the address still counts as in use, and once it is no longer the account's. */
  async #release(AllocationId: string): Promise<void> {
    const [region, signal] = [this.#region, this.#signal];
    const attempt = () =>
      region.call("ReleaseAddress", { AllocationId }, signal).catch(async (error) => {
        const gone =
          refusedWith(error, NOT_FOUND) ||
          (refusedWith(error, /^AuthFailure$/) && !(await this.#findAddress(AllocationId)));
        if (!gone) throw error;
      });
    const patience = ({ reason }: { reason: string }) =>
      /\.InUse$|^AuthFailure$/.test(reason) ? region.consistencyMs : 0;
    await retrying(attempt, { timeoutMs: 0, signal, patience });
  }

  async #terminated(): Promise<void> {
    const id = this.#removal.found?.id;
    if (!id) return;
    const ended = (seen: Seen | undefined): boolean => !seen || seen.state === "terminated";
    const deadline = { timeoutMs: CHANGE_TIMEOUT_MS, signal: this.#signal };
    await this.#region.byId.until(`instance ${id} to terminate`, id, ended, deadline);
  }

  /** Deletes the volumes of a create that is being undone, and names all others that outlive the instance. */
  async #settleVolumes(): Promise<void> {
    const [region, removal, signal] = [this.#region, this.#removal, this.#signal];
    const find = async (wanted: Record<string, string>) =>
      (await region.volumes(wanted, signal)).map((one) => one.VolumeId ?? "");
    const made = await this.#made("volume", find);
    const disks = (removal.found?.BlockDeviceMappings ?? []).flatMap(({ Ebs }) => Ebs ?? []);
    const attached = disks.map(({ VolumeId = "" }) => VolumeId);
    for (const id of new Set([...made, ...attached])) {
      const entry: Entry = { kind: "volume", id };
      await removal.attempt(`volume ${id}`, [entry], async () => {
        if (disks.some((disk) => disk.VolumeId === id && disk.DeleteOnTermination)) return;
        const doomed = removal.deletesData && made.has(id);
        if (!doomed && attached.includes(id)) return removal.keep(`volume ${id}`, BILLED);
        if (doomed) await this.#terminated();
        const volume = await region.volumeById.whenShown(id, doomed ? this.#lagLeft(entry) : 0, signal);
        if (volume) await this.#settle(volume, doomed);
      });
    }
  }

  async #settle({ VolumeId, State, Attachments: holders = [] }: Volume, doomed: boolean): Promise<void> {
    const other = holders.find(({ InstanceId }) => InstanceId !== this.#instanceId)?.InstanceId;
    if (other) return this.#removal.keep(`volume ${VolumeId}`, `it now serves ${other}.`);
    if (State?.startsWith("delet")) return;
    if (doomed) {
      const lagging = /^(VolumeInUse|IncorrectState)$/;
      await this.#region.call("DeleteVolume", { VolumeId }, this.#signal, { lagging }).catch(allow(NOT_FOUND));
    } else if (!holders.some((holder) => holder.DeleteOnTermination)) this.#removal.keep(`volume ${VolumeId}`, BILLED);
  }

  async #removeInterfaces(): Promise<void> {
    const [region, removal, signal, token] = [this.#region, this.#removal, this.#signal, this.#token];
    if (!token) return;
    await removal.attempt(`any network interface tagged ${TOKEN_TAG}=${token}`, [], async () => {
      const input = { Filters: filters({ [`tag:${TOKEN_TAG}`]: token }) };
      const pages = await region.pages("DescribeNetworkInterfaces", input, signal);
      for (const { NetworkInterfaceId, Attachment } of pages.flatMap((page) => page.NetworkInterfaces ?? [])) {
        const what = `network interface ${NetworkInterfaceId}`;
        if (Attachment?.DeleteOnTermination) continue;
        await removal.attempt(what, [], async () => {
          const holder = Attachment?.InstanceId;
          if (holder && holder !== this.#instanceId) return removal.keep(what, `it now serves ${holder}.`);
          await this.#terminated();
          const lagging = /\.InUse$|^InvalidParameterValue$/;
          await region
            .call("DeleteNetworkInterface", { NetworkInterfaceId }, signal, { lagging })
            .catch(allow(NOT_FOUND));
        });
      }
    });
  }
}
