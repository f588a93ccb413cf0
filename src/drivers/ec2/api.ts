import type { Filter } from "@aws-sdk/client-ec2";
import {
  CloudError,
  type Intent,
  Pacer,
  type Patience,
  patienceOf,
  type Reporter,
  refusedWith,
  retrying,
  withIntent,
} from "../kit/index.js";
import { type Clients, makeClients } from "./client.js";
import { type Call, COMMANDS, type Input, type Output, onlyReads, rateLimitOf } from "./commands.js";
import { asCloudError, NO_CAPACITY, NOT_FOUND, THROTTLED } from "./failure.js";
import type { Ec2Provider } from "./settings.js";

/** An address that has never answered is more likely wrong than busy. */
const FIRST_CONTACT_MS = 2000;
const NO_CAPACITY_MS = 30_000;
/** After an interrupt, the reply to a call that makes something is worth a short wait: it names what to undo. */
const GRACE_MS = 3000;

export type Reply<Name extends Call> = Output<Name> & { xml: string; url: string };

export interface CallOptions {
  /** Codes that here mean "EC2 has not caught up yet", and are retried for `consistency_timeout`. */
  lagging?: RegExp | ((error: CloudError) => boolean);
  /** Codes that are worth a longer wait. */
  persist?: { reasons: RegExp; timeoutMs: number; maxIntervalMs: number };
  /** A repeat would do it twice, so do not retry when the outcome is unknown. */
  atMostOnce?: boolean;
  intent?: Intent;
}

export function filters(wanted: Record<string, string | string[] | undefined>): Filter[] {
  return Object.entries(wanted).flatMap(([Name, values]) => (values ? [{ Name, Values: [values].flat() }] : []));
}

/** One region's EC2, paced and retried. */
export class Api {
  readonly region: string;
  readonly patience: Patience;
  readonly consistencyMs: number;
  readonly report: Reporter;
  protected readonly provider: Ec2Provider;
  readonly #pacers = new Map<Call, Pacer>();
  #clients: Promise<Clients> | undefined;
  #reached = false;

  constructor(provider: Ec2Provider, region: string, report: Reporter) {
    this.region = region;
    this.patience = patienceOf(provider.settings);
    this.consistencyMs = this.patience.consistencyMs;
    this.report = report;
    this.provider = provider;
  }

  call<Name extends Call>(
    name: Name,
    input: Input<Name>,
    signal: AbortSignal,
    options: CallOptions = {},
  ): Promise<Reply<Name>> {
    const pacer = this.#pacers.get(name) ?? new Pacer(rateLimitOf(name));
    this.#pacers.set(name, pacer);
    const timeoutMs = this.patience.apiMs;
    const attempt = async (number: number): Promise<Reply<Name>> => {
      await pacer.turn(signal, number > 1);
      const { intent } = options;
      if (!intent) return this.#send(name, input, signal);
      return withIntent(intent, signal, () => withGrace(signal, (patient) => this.#send(name, input, patient)));
    };
    return retrying(attempt, {
      timeoutMs,
      signal,
      maxIntervalMs: options.persist?.maxIntervalMs,
      patience: (error) => this.#patience(error, options, timeoutMs),
      onRetry: (error) => {
        if (THROTTLED.test(error.reason)) pacer.holdOff(error.retryAfterMs);
        this.report({ type: "log", level: "debug", message: `${error.message} Trying again.` });
      },
    });
  }

  /** For a user's call that takes no client token: after a lost reply, only the user can tell what to do. */
  async callOnce<Name extends Call>(name: Name, input: Input<Name>, signal: AbortSignal): Promise<Reply<Name>> {
    return this.call(name, input, signal, { atMostOnce: true }).catch((error) => {
      if (!(error instanceof CloudError && error.unsure)) throw error;
      const message = `${error.message} It may have been carried out all the same.`;
      throw new CloudError(error.code, message, { unsure: true, fix: "Look for its result before you repeat it." });
    });
  }

  /** For a user's call that deletes. "Not found" is an error, unless an attempt whose reply was lost explains it. */
  async callToDelete<Name extends Call>(name: Name, input: Input<Name>, signal: AbortSignal): Promise<{ xml: string }> {
    let unanswered = 0;
    const intent = { sending: async () => void unanswered++, refused: async () => void unanswered-- };
    return this.call(name, input, signal, { intent }).catch((error) => {
      if (unanswered === 0 || !refusedWith(error, NOT_FOUND)) throw error;
      return { xml: "<reply><return>true</return></reply>" };
    });
  }

  /** Every page of a listing. */
  async pages<Name extends Call>(name: Name, input: Input<Name>, signal: AbortSignal): Promise<Reply<Name>[]> {
    const pages: Reply<Name>[] = [];
    let NextToken: string | undefined;
    do {
      const page = await this.call(name, { ...input, NextToken }, signal);
      pages.push(page);
      ({ NextToken } = page as { NextToken?: string });
    } while (NextToken);
    return pages;
  }

  #patience(error: CloudError, { lagging, persist, atMostOnce }: CallOptions, timeoutMs: number): number | undefined {
    if (atMostOnce && error.unsure) return 0;
    if (persist?.reasons.test(error.reason)) return persist.timeoutMs;
    if (lagging instanceof RegExp ? lagging.test(error.reason) : lagging?.(error)) return this.consistencyMs;
    if (NO_CAPACITY.test(error.reason)) return Math.min(NO_CAPACITY_MS, timeoutMs);
    const unknownAddress = error.transient && error.status === undefined && !this.#reached;
    const correctedClock = error.transient && error.code === "cloud-credentials";
    return unknownAddress || correctedClock ? Math.min(FIRST_CONTACT_MS, timeoutMs) : undefined;
  }

  async #send<Name extends Call>(name: Name, input: Input<Name>, signal: AbortSignal): Promise<Reply<Name>> {
    this.#clients ??= makeClients(this.provider, this.region);
    const { ec2, sts } = await this.#clients;
    const [who, client] = name === "GetCallerIdentity" ? ["STS", sts as unknown as typeof ec2] : ["EC2", ec2];
    // The table's type cannot tie each class to its input, so one of them stands for all.
    const command = new (COMMANDS[name] as typeof COMMANDS.DescribeRegions)(input as Input<"DescribeRegions">);
    let [xml, url] = ["", ""];
    command.middlewareStack.add((next) => async (args) => {
      const result = await next(args);
      ({ text: xml, url } = result.response as { text: string; url: string });
      return result;
    });
    const what = `${name} in ${this.region}`;
    this.report({ type: "log", level: onlyReads(name) ? "trace" : "debug", message: `${who}: ${what}` });
    let output: object;
    try {
      output = await client.send(command, { abortSignal: signal });
    } catch (thrown) {
      signal.throwIfAborted();
      const error = asCloudError(thrown, what, who);
      this.#reached ||= error.status !== undefined;
      throw error;
    }
    // The SDK reads any page that comes with status 200, a proxy's or half of one included, as an empty listing.
    if (!new RegExp(`(</${name}Response|<${name}Response[^<>]*/)>\\s*$`).test(xml.slice(-200))) {
      const fix = "Check the provider's endpoint and the proxy variables.";
      throw new CloudError("bad-reply", `The reply to ${what} is not ${who}'s.`, {
        fix,
        transient: true,
        unsure: true,
      });
    }
    this.#reached = true;
    return { ...output, xml, url } as Reply<Name>;
  }
}

async function withGrace<T>(signal: AbortSignal, send: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const patient = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const giveUpSoon = (): void => {
    timer = setTimeout(() => patient.abort(signal.reason), GRACE_MS);
  };
  signal.addEventListener("abort", giveUpSoon, { once: true });
  try {
    return await send(patient.signal);
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", giveUpSoon);
  }
}
