import { ConfigError, codeOf, messageOf, SalternError } from "../common/errors.js";
import { seconds, sleep, withDeadline } from "../common/wait.js";
import { type Member, openMembers } from "./member.js";
import type { EtcdProfile } from "./profile.js";

export interface Attempt {
  member: Member;
  signal: AbortSignal;
  /** How long it has until its signal aborts. */
  allowedMs: number;
}

/** Why a member gave no answer. Another member, or a later attempt, may. */
interface Miss {
  kind: "unreachable" | "silent" | "unavailable";
  detail: string;
}

const GRPC = { cancelled: 1, deadline: 4, denied: 7, internal: 13, unavailable: 14, unauthenticated: 16 };
const DENIED = /permission denied|authentication failed|user name is empty|invalid auth token/;
const CANNOT_SERVE = [
  /etcdserver: (no leader|leader changed|request timed out|too many requests|server stopped)/,
  /context (canceled|deadline exceeded)|lease.* (timed out|not primary)/,
  // A learner's status code is Unavailable up to etcd 3.5, and FailedPrecondition from 3.6.
  /not supported for learner/,
];
const REFUSALS: [words: string, code: string, fix?: string][] = [
  ["lease not found", "etcd-lease-expired"],
  ["revision has been compacted", "etcd-compacted"],
  [
    "database space exceeded",
    "etcd-full",
    "Compact and defragment it, then run etcdctl alarm disarm. See docs/etcd.md.",
  ],
];
const REFUSALS_PER_MEMBER = 3;
const PAUSE_MS = 100;

function statusOf(error: unknown): { code: unknown; detail: string } {
  const { code, details } = error as { code?: unknown; details?: string };
  const detail = (details || messageOf(error))
    .replace(/^No connection established\. Last error: (Error: )?|\s*Resolution note:.*$/gs, "")
    .replace(/[.\s]+$/, "");
  return { code, detail };
}

function missOf(error: unknown): Miss | undefined {
  const { code, detail } = statusOf(error);
  if (codeOf(error) === "timeout" || code === GRPC.deadline) return { kind: "silent", detail: "no reply" };
  if (CANNOT_SERVE.some((pattern) => pattern.test(detail))) return { kind: "unavailable", detail };
  const dropped = code === GRPC.unavailable || code === GRPC.cancelled || code === GRPC.internal;
  return dropped ? { kind: "unreachable", detail: detail || "the connection failed" } : undefined;
}

function refusalOf(cause: unknown, endpoint: string, subject: string): Error {
  if (cause instanceof SalternError || cause instanceof ConfigError) return cause;
  const { code, detail } = statusOf(cause);
  if (code === GRPC.denied || code === GRPC.unauthenticated || DENIED.test(detail)) {
    return new SalternError("etcd-denied", `etcd at ${endpoint} denied the request to ${subject}: ${detail}.`, {
      fix: "Check the profile's etcd.username and etcd.password, or its certificate, and that user's roles.",
      cause,
    });
  }
  const [, name = "etcd-failed", fix] = REFUSALS.find(([words]) => detail.includes(words)) ?? [];
  return new SalternError(name, `etcd at ${endpoint} could not ${subject}: ${detail}.`, { fix, cause });
}

function noAnswer(misses: Map<string, Miss>, subject: string, timeoutMs: number): SalternError {
  const kinds = [...misses.values()].map(({ kind }) => kind);
  const where = [...misses].map(([endpoint, { detail }]) => `${endpoint} (${detail})`).join(", ");
  if (kinds.every((kind) => kind === "unreachable")) {
    return new SalternError("etcd-unreachable", `Could not ${subject}: etcd is unreachable at ${where}.`, {
      fix: "Check that it runs, and the profile's etcd.host, etcd.port and TLS settings (etcd.ca turns TLS on).",
    });
  }
  const message = `Could not ${subject}: etcd timed out after ${seconds(timeoutMs)} at ${where}.`;
  const fix = "Check that most of its members are up (etcdctl endpoint health), or raise etcd.timeout.";
  return new SalternError("etcd-timeout", message, { fix });
}

/** The members of one profile. It connects when first asked, and while idle does not keep the process alive. */
export class Cluster {
  readonly #profile: EtcdProfile;
  #members: Promise<Member[]> | undefined;
  #preferred = 0;
  /** Why each member's connection was last dropped. */
  readonly #drops = new Map<Member, Miss>();

  constructor(profile: EtcdProfile) {
    this.#profile = profile;
  }

  /** Tries `work` on one member after another, so it must be safe to repeat. `subject` follows "Could not". */
  async ask<T>(
    subject: string,
    signal: AbortSignal,
    work: (attempt: Attempt) => Promise<T>,
    timeoutMs: number = this.#profile.timeoutMs,
  ): Promise<T> {
    this.#members ??= openMembers(this.#profile);
    const members = await this.#members;
    const misses = new Map<string, Miss>();
    let refusals = 0;
    let leftMs = timeoutMs;
    for (let index = this.#preferred; leftMs > 0; index = (index + 1) % members.length) {
      const member = members[index] as Member;
      const allowedMs = Math.min(leftMs, timeoutMs / (members.length + 1));
      const started = performance.now();
      const earlierDrop = this.#drops.get(member);
      try {
        const limit = { timeoutMs: allowedMs, signal };
        const result = await withDeadline(subject, limit, (inner) => work({ member, signal: inner, allowedMs }));
        this.#preferred = index;
        return result;
      } catch (error) {
        signal.throwIfAborted();
        const met = missOf(error);
        if (!met) throw refusalOf(error, member.endpoint, subject);
        const miss = this.#drop(member, met, earlierDrop);
        // The last attempt may be cut too short to say anything new.
        if (miss.kind !== "silent" || !misses.has(member.endpoint)) misses.set(member.endpoint, miss);
        refusals = miss.kind === "unreachable" ? refusals + 1 : 0;
        if (refusals >= REFUSALS_PER_MEMBER * members.length) break;
        // Time in which this process was suspended is not etcd's delay, so an attempt counts for its share at most.
        leftMs -= met.kind === "silent" ? allowedMs : Math.min(performance.now() - started, allowedMs) + PAUSE_MS;
        if (met.kind !== "silent") await sleep(PAUSE_MS, signal);
      }
    }
    throw noAnswer(misses, subject, timeoutMs);
  }

  /** Drops a connection that failed. If another call did so meanwhile, that is what broke this one, and for its reason. */
  #drop(member: Member, miss: Miss, earlierDrop: Miss | undefined): Miss {
    const latest = this.#drops.get(member);
    if (latest && latest !== earlierDrop) return miss.kind === "unreachable" ? latest : miss;
    if (miss.kind === "unavailable") return miss;
    member.disconnect();
    this.#drops.set(member, miss);
    return miss;
  }

  async close(): Promise<void> {
    // Members that could not be opened have failed their caller already, and hold nothing.
    for (const member of (await this.#members?.catch(() => [])) ?? []) member.disconnect();
  }
}
