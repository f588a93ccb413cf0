import type { Volume } from "@aws-sdk/client-ec2";
import { AskOnce, allow, CloudError, SharedPoll, waitFor } from "../kit/index.js";
import { Api, filters } from "./api.js";
import { hasSts } from "./client.js";
import { instancesOf, isGone, type Seen } from "./machine.js";
import { TOKEN_TAG, tagsOf } from "./tags.js";

const MOST_FILTER_VALUES = 200;
/** For an instance to stop or end, a volume to attach, and the like. */
export const CHANGE_TIMEOUT_MS = 600_000;

type Wanted = Record<string, string | string[]>;

/** Gives `find` the keys in batches, as the values of `filter`. */
async function batched<Thing>(
  filter: string,
  keys: string[],
  find: (wanted: Wanted) => Promise<Thing[]>,
): Promise<Thing[]> {
  const batches = Array.from({ length: Math.ceil(keys.length / MOST_FILTER_VALUES) }, (_, index) =>
    find({ [filter]: keys.slice(index * MOST_FILTER_VALUES, (index + 1) * MOST_FILTER_VALUES) }),
  );
  return (await Promise.all(batches)).flat();
}

/** A region's API with what its machines share. Polls go by filter, since one unknown id would fail a whole call. */
export class Region extends Api {
  readonly answers = new AskOnce();
  /** The names of the images seen so far, by id. */
  readonly imageNames = new Map<string, string>();
  readonly byId = new SharedPoll<Seen>(async (ids, signal) => {
    const found = await batched("instance-id", ids, (wanted) => this.instances(wanted, signal));
    return new Map(found.map((one) => [one.id, one]));
  });
  /** Copies too. */
  readonly byToken = new SharedPoll<Seen[]>(async (tokens, signal) => {
    const found = await batched(`tag:${TOKEN_TAG}`, tokens, (wanted) => this.instances(wanted, signal));
    const tokenOf = found.map((one) => tagsOf(one)[TOKEN_TAG]);
    return new Map(tokens.map((token) => [token, found.filter((_, index) => tokenOf[index] === token)]));
  });
  readonly volumeById = new SharedPoll<Volume>(async (ids, signal) => {
    const found = await batched("volume-id", ids, (wanted) => this.volumes(wanted, signal));
    return new Map(found.map((one) => [one.VolumeId ?? "", one]));
  });

  /** Where STS may be out of reach, the owner of the default security group tells the same. */
  accountId(signal: AbortSignal): Promise<string> {
    const fromSts = async () => (await this.call("GetCallerIdentity", {}, signal)).Account;
    const input = { Filters: filters({ "group-name": "default" }) };
    const fromEc2 = async () => (await this.call("DescribeSecurityGroups", input, signal)).SecurityGroups?.[0]?.OwnerId;
    return this.answers.answer(["account"], signal, async () => {
      const id = await (hasSts(this.provider) ? fromSts() : fromEc2());
      if (id) return id;
      const fix = "Check the provider's endpoint, and that its location has a VPC.";
      throw new CloudError("bad-reply", `The reply from ${this.region} does not say which account this is.`, { fix });
    });
  }

  async instance(id: string, signal: AbortSignal): Promise<Seen | undefined> {
    const reply = await this.call("DescribeInstances", { InstanceIds: [id] }, signal).catch(
      allow(/^InvalidInstanceID\.NotFound$/),
    );
    return reply && instancesOf([reply], this.region)[0];
  }

  async instances(wanted: Wanted, signal: AbortSignal): Promise<Seen[]> {
    const Filters = filters(wanted);
    const input = { Filters: Filters.length > 0 ? Filters : undefined, MaxResults: 1000 };
    return instancesOf(await this.pages("DescribeInstances", input, signal), this.region);
  }

  async volumes(wanted: Wanted, signal: AbortSignal): Promise<Volume[]> {
    const pages = await this.pages("DescribeVolumes", { Filters: filters(wanted) }, signal);
    return pages.flatMap((page) => page.Volumes ?? []);
  }

  /** Waits for a live instance to pass `test`. Fails at once, with EC2's reason, if it ends instead. */
  instanceUntil(
    id: string,
    goal: string,
    test: (instance: Seen) => unknown,
    signal: AbortSignal,
    timeoutMs = CHANGE_TIMEOUT_MS,
  ): Promise<Seen> {
    const passes = (instance: Seen | undefined): Seen | undefined => {
      if (instance && isGone(instance)) {
        const reason = instance.StateReason?.Message ?? "EC2 gives no reason";
        throw new CloudError("machine-gone", `Instance ${id} is ${instance.state}: ${reason}.`);
      }
      return instance && test(instance) ? instance : undefined;
    };
    return this.byId.until(`instance ${id} to ${goal}`, id, passes, { timeoutMs, signal });
  }

  /** Waits for EC2 to show a change that it has accepted. */
  shown<T>(subject: string, probe: () => Promise<T | false>, signal: AbortSignal): Promise<T> {
    return waitFor(`${subject} to change`, probe, { timeoutMs: this.consistencyMs, intervalMs: 200, signal });
  }
}
