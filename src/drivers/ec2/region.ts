import type { Volume } from "@aws-sdk/client-ec2";
import { AskOnce, CloudError, type FetchMany, SharedPoll, type WaitOptions } from "../kit/index.js";
import { Api, filters } from "./api.js";
import { hasSts } from "./client.js";
import { allow } from "./failure.js";
import { instancesOf, isGone, type Seen } from "./machine.js";
import { TOKEN_TAG, tagsOf } from "./tags.js";

const MOST_FILTER_VALUES = 200;
/** For an instance to stop or end, a volume to attach, and the like. */
export const CHANGE_TIMEOUT_MS = 600_000;

/** Asks for the keys in batches, and gives all that was found for each. */
function batched<Thing>(
  find: (keys: string[], signal: AbortSignal) => Promise<Thing[]>,
  keyOf: (thing: Thing) => string | undefined,
): FetchMany<Thing[]> {
  return async (keys, signal) => {
    const batches = Array.from({ length: Math.ceil(keys.length / MOST_FILTER_VALUES) }, (_, index) =>
      find(keys.slice(index * MOST_FILTER_VALUES, (index + 1) * MOST_FILTER_VALUES), signal),
    );
    const found = new Map<string, Thing[]>();
    for (const thing of (await Promise.all(batches)).flat()) {
      const key = keyOf(thing) ?? "";
      found.set(key, [...(found.get(key) ?? []), thing]);
    }
    return found;
  };
}

function oneEach<Thing>(fetch: FetchMany<Thing[]>): FetchMany<Thing> {
  return async (keys, signal) =>
    new Map([...(await fetch(keys, signal))].map(([key, [thing]]) => [key, thing as Thing]));
}

/** A region's API with what its machines share. Polls go by filter, since one unknown id would fail a whole call. */
export class Region extends Api {
  readonly answers = new AskOnce();
  /** The names of the images seen so far, by id. */
  readonly imageNames = new Map<string, string>();
  readonly byId = new SharedPoll(
    oneEach(
      batched(
        (ids, signal) => this.instances({ "instance-id": ids }, signal),
        ({ id }) => id,
      ),
    ),
  );
  /** Copies too. */
  readonly byToken = new SharedPoll(
    batched(
      (tokens, signal) => this.instances({ [`tag:${TOKEN_TAG}`]: tokens }, signal),
      (one) => tagsOf(one)[TOKEN_TAG],
    ),
  );
  readonly volumeById = new SharedPoll(
    oneEach(
      batched(
        (ids, signal) => this.volumes({ "volume-id": ids }, signal),
        ({ VolumeId }) => VolumeId,
      ),
    ),
  );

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

  async instances(wanted: Record<string, string | string[]>, signal: AbortSignal): Promise<Seen[]> {
    const Filters = filters(wanted);
    const input = { Filters: Filters.length > 0 ? Filters : undefined, MaxResults: 1000 };
    return instancesOf(await this.pages("DescribeInstances", input, signal), this.region);
  }

  async volumes(wanted: Record<string, string | string[]>, signal: AbortSignal): Promise<Volume[]> {
    const pages = await this.pages("DescribeVolumes", { Filters: filters(wanted) }, signal);
    return pages.flatMap((page) => page.Volumes ?? []);
  }

  /** Waits for a live instance to pass `test`. Fails at once, with EC2's reason, if it ends instead. */
  instanceUntil(
    id: string,
    goal: string,
    test: (instance: Seen) => unknown,
    options: Partial<WaitOptions> & { signal: AbortSignal },
  ): Promise<Seen> {
    const passes = (instance: Seen | undefined): Seen | undefined => {
      if (instance && isGone(instance)) {
        const reason = instance.StateReason?.Message ?? "EC2 gives no reason";
        throw new CloudError("machine-gone", `Instance ${id} is ${instance.state}: ${reason}.`);
      }
      return instance && test(instance) ? instance : undefined;
    };
    return this.byId.until(`instance ${id} to ${goal}`, id, passes, { timeoutMs: CHANGE_TIMEOUT_MS, ...options });
  }
}
