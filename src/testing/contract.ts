import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect } from "node:util";
import type * as z from "zod";
import type { Mapping } from "../common/data.js";
import type { CreateRequest, DriverDefinition, Machine } from "../drivers/driver.js";
import { DriverBench } from "./bench.js";
import { RULES, type Rule } from "./rules.js";

export interface ContractSubject {
  definition: DriverDefinition;
  /** Provider and profile settings from which a machine can be made. */
  settings: Mapping;
  /** Laid over `settings`, these are well typed, and `check` must still find fault with them. */
  faultySettings?: Mapping;
  /** Laid over `settings`, these make the cloud refuse every request: a wrong credential, say. */
  refusedSettings?: Mapping;
  /** Makes a second machine with this one's name and tags, behind the driver's back. Its name may also be longer. */
  copy?(machine: Machine): Promise<unknown>;
  /** What the machines' names start with. Default: `contract-`. */
  namePrefix?: string;
  /** Labels each machine to expire after this long, so that `saltern reap` finds what a killed run leaves. */
  ttlSeconds?: number;
}

export interface ContractCase {
  name: string;
  /** Rejects if the driver breaks the rule. Removes the machines that it made either way. */
  run(): Promise<"skipped" | undefined>;
}

function isSecret(schema: z.ZodType): boolean {
  const inner = (schema.def as { innerType?: z.ZodType }).innerType;
  return schema.meta()?.secret === true || (inner !== undefined && isSecret(inner));
}

/** Fails if `shown` holds the value of a setting that the driver marks as secret. */
function assertNoSecret({ definition, settings, refusedSettings }: ContractSubject, shown: unknown): void {
  const text = inspect(shown, { depth: 12, maxArrayLength: null, maxStringLength: null });
  for (const [key, schema] of Object.entries(definition.settings.shape)) {
    for (const value of isSecret(schema) ? [settings[key], refusedSettings?.[key]] : []) {
      assert.ok(typeof value !== "string" || !text.includes(value), `the secret setting ${key} is shown`);
    }
  }
}

async function tryRule(rule: Rule, subject: ContractSubject): Promise<"skipped" | undefined> {
  const { namePrefix = "contract-", ttlSeconds } = subject;
  const stateDir = await mkdtemp(join(tmpdir(), "driver-"));
  // Names are the case's own, so that the account may hold other machines.
  const prefix = `${namePrefix}${randomBytes(3).toString("hex")}-`;
  const requests: CreateRequest[] = [];
  const failures: unknown[] = [];
  const bench = await DriverBench.open({ ...subject, stateDir });
  let outcome: unknown;
  try {
    outcome = await rule({
      ...subject,
      bench,
      stateDir,
      async request(labels) {
        const now = Math.round(Date.now() / 1000);
        const expiry = ttlSeconds ? { created: now, expires: now + ttlSeconds } : {};
        const request = await bench.request(prefix + randomBytes(3).toString("hex"), {}, { ...labels, ...expiry });
        requests.push(request);
        return request;
      },
      live: async () => (await bench.live()).filter(({ name }) => name.startsWith(prefix)),
      assertNoSecret: (shown) => assertNoSecret(subject, shown),
    });
    const journals = requests.map(({ journal }) => journal.resources);
    assertNoSecret(subject, [await bench.account(), bench.events, bench.records, journals]);
  } catch (error) {
    failures.push(error);
  }
  for (const request of requests) {
    const undone = await bench.undo(request).catch((error) => void failures.push(error));
    for (const thing of undone?.leftBehind ?? []) failures.push(new Error(`Left behind: ${thing}`));
  }
  await bench.close();
  await rm(stateDir, { recursive: true, force: true });
  if (failures.length > 0) throw failures.length === 1 ? failures[0] : new AggregateError(failures, `${failures[0]}`);
  return outcome === "skipped" ? outcome : undefined;
}

/**
 * What every driver must do, as cases for any test runner. They make and destroy machines.
 * A function in place of the subject is called before each case.
 */
export function driverContract(
  subject: ContractSubject | (() => ContractSubject | Promise<ContractSubject>),
): ContractCase[] {
  return Object.entries(RULES).map(([name, rule]) => ({
    name,
    run: async () => tryRule(rule, typeof subject === "function" ? await subject() : subject),
  }));
}
