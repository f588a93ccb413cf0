import type { EC2Client, Filter } from "@aws-sdk/client-ec2";
import { CloudError, type Intent, Pacer, type Reporter, retrying, withIntent } from "../kit/index.js";
import { makeClient } from "./client.js";
import { type Call, COMMANDS, type Input, type Output, onlyReads, rateLimitOf } from "./commands.js";
import { asCloudError, NO_CAPACITY, NOT_FOUND, refusedWith, THROTTLED } from "./failure.js";
import type { Ec2Provider } from "./settings.js";

/** An address that has never answered is more likely wrong than busy. */
const FIRST_CONTACT_MS = 2000;
const NO_CAPACITY_MS = 30_000;
/** After an interrupt, the reply to a call that makes something is worth a short wait: it names what to undo. */
const GRACE_MS = 3000;

export type Reply<Name extends Call> = Output<Name> & { xml: string; url: string };

export interface CallOptions {
  /** Codes that here mean "EC2 has not caught up yet", and are retried for `consistency_timeout`. */
  lagging?: RegExp;
  /** Codes that are worth a longer wait. */
  persist?: { reasons: RegExp; timeoutMs: number; maxIntervalMs: number };
  /** A repeat would do it twice, so do not retry when the outcome is unknown. */
  atMostOnce?: boolean;
  witness?: Intent;
}

export function filters(wanted: Record<string, string | string[] | undefined>): Filter[] {
  return Object.entries(wanted).flatMap(([Name, values]) => (values ? [{ Name, Values: [values].flat() }] : []));
}

/** One region's EC2, paced and retried. */
export class Api {
  readonly region: string;
  readonly consistencyMs: number;
  readonly report: Reporter;
  readonly #provider: Ec2Provider;
  readonly #pacers = new Map<Call, Pacer>();
  #client: Promise<EC2Client> | undefined;
  #reached = false;

  constructor(provider: Ec2Provider, region: string, report: Reporter) {
    this.region = region;
    this.consistencyMs = provider.settings.consistency_timeout * 1000;
    this.report = report;
    this.#provider = provider;
  }

  call<Name extends Call>(
    name: Name,
    input: Input<Name>,
    signal: AbortSignal,
    options: CallOptions = {},
  ): Promise<Reply<Name>> {
    const pacer = this.#pacers.get(name) ?? new Pacer(rateLimitOf(name));
    this.#pacers.set(name, pacer);
    const timeoutMs = this.#provider.settings.api_timeout * 1000;
    const attempt = async (number: number): Promise<Reply<Name>> => {
      await pacer.turn(signal, number > 1);
      const { witness } = options;
      if (!witness) return this.#send(name, input, signal);
      return withIntent(witness, signal, () => withGrace(signal, (patient) => this.#send(name, input, patient)));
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
    const witness = { sending: async () => void unanswered++, refused: async () => void unanswered-- };
    return this.call(name, input, signal, { witness }).catch((error) => {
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
    if (lagging?.test(error.reason)) return this.consistencyMs;
    if (NO_CAPACITY.test(error.reason)) return Math.min(NO_CAPACITY_MS, timeoutMs);
    const unknownAddress = error.transient && error.status === undefined && !this.#reached;
    return unknownAddress ? Math.min(FIRST_CONTACT_MS, timeoutMs) : undefined;
  }

  async #send<Name extends Call>(name: Name, input: Input<Name>, signal: AbortSignal): Promise<Reply<Name>> {
    this.#client ??= makeClient(this.#provider, this.region);
    const client = await this.#client;
    // The table's type cannot tie each class to its input, so one of them stands for all.
    const command = new (COMMANDS[name] as typeof COMMANDS.DescribeRegions)(input as Input<"DescribeRegions">);
    let [xml, url] = ["", ""];
    command.middlewareStack.add((next) => async (args) => {
      const result = await next(args);
      ({ text: xml, url } = result.response as { text: string; url: string });
      return result;
    });
    const what = `${name} in ${this.region}`;
    this.report({ type: "log", level: onlyReads(name) ? "trace" : "debug", message: `EC2: ${what}` });
    let output: object;
    try {
      output = await client.send(command, { abortSignal: signal });
    } catch (thrown) {
      signal.throwIfAborted();
      const error = asCloudError(thrown, what);
      this.#reached ||= error.status !== undefined;
      throw error;
    }
    // The SDK reads any page that comes with status 200, a proxy's or half of one included, as an empty listing.
    if (!new RegExp(`(</${name}Response|<${name}Response[^<>]*/)>\\s*$`).test(xml.slice(-200))) {
      const fix = "Check the provider's endpoint and the proxy variables.";
      throw new CloudError("cloud-unreachable", `The reply to ${what} is not EC2's.`, {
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
