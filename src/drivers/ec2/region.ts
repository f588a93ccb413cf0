import type { Volume } from "@aws-sdk/client-ec2";
import { AskOnce, type FetchMany, SalternError, SharedPoll, type WaitOptions } from "../kit/index.js";
import { Api, filters } from "./api.js";
import { instancesOf, isGone, type Seen } from "./machine.js";
import { TOKEN_TAG } from "./tags.js";

const MOST_FILTER_VALUES = 200;
/** For an instance to stop or end, a volume to attach, and the like. */
export const CHANGE_TIMEOUT_MS = 600_000;

function batched<Thing>(
  find: (keys: string[], signal: AbortSignal) => Promise<Thing[]>,
  keyOf: (thing: Thing) => string | undefined,
): FetchMany<Thing> {
  return async (keys, signal) => {
    const batches = Array.from({ length: Math.ceil(keys.length / MOST_FILTER_VALUES) }, (_, index) =>
      find(keys.slice(index * MOST_FILTER_VALUES, (index + 1) * MOST_FILTER_VALUES), signal),
    );
    return new Map((await Promise.all(batches)).flat().map((thing) => [keyOf(thing) ?? "", thing]));
  };
}

/** A region's API with what its machines share. Polls go by filter, since one unknown id would fail a whole call. */
export class Region extends Api {
  readonly answers = new AskOnce();
  readonly byId = new SharedPoll(
    batched(
      (ids, signal) => this.instances({ "instance-id": ids }, signal),
      ({ id }) => id,
    ),
  );
  /** The console copies tags to a look-alike instance, so the tag finds it and the client token confirms it. */
  readonly byToken = new SharedPoll(
    batched(
      (tokens, signal) => this.instances({ [`tag:${TOKEN_TAG}`]: tokens }, signal),
      ({ ClientToken }) => ClientToken,
    ),
  );
  readonly volumeById = new SharedPoll(
    batched(
      (ids, signal) => this.volumes({ "volume-id": ids }, signal),
      ({ VolumeId }) => VolumeId,
    ),
  );

  async instances(wanted: Record<string, string | string[]>, signal: AbortSignal): Promise<Seen[]> {
    const Filters = filters(wanted);
    const input = { Filters: Filters.length > 0 ? Filters : undefined, MaxResults: 1000 };
    return instancesOf(await this.pages("DescribeInstances", input, signal));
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
    const judge = (instance: Seen | undefined): Seen | undefined => {
      if (instance && isGone(instance)) {
        const reason = instance.StateReason?.Message ?? "EC2 gives no reason";
        throw new SalternError("machine-gone", `Instance ${id} is ${instance.state}: ${reason}.`);
      }
      return instance && test(instance) ? instance : undefined;
    };
    return this.byId.until(`instance ${id} to ${goal}`, id, judge, { timeoutMs: CHANGE_TIMEOUT_MS, ...options });
  }
}
