import * as z from "zod";
import { isMapping } from "../common/data.js";
import { describeError, SalternError } from "../common/errors.js";
import { recordKeyOf, recordPath } from "./names.js";
import { type MachineRecord, machineRecord, RECORD_FORMAT } from "./record.js";
import type { DamagedRecord } from "./store.js";

/** A kind of stored JSON. Files and etcd hold the same text. */
export interface Format<T> {
  /** Starts its error codes: `record-damaged`, `record-too-new`. */
  code: string;
  noun: string;
  version: number;
  schema: z.ZodType<T>;
  /** What to do about a damaged one. */
  fix: string;
}

/** zod can compile a quicker parser, which pays only in a long listing. */
const CHECKS_BEFORE_COMPILING = 500;
let checks = 0;

function damaged(format: Format<unknown>, where: string, fault: string): SalternError {
  const message = `The ${format.noun} at ${where} is damaged: ${fault}.`;
  return new SalternError(`${format.code}-damaged`, message, { fix: format.fix });
}

export function checkStored<T>(format: Format<T>, data: unknown, where: string): T {
  if (isMapping(data) && typeof data.format === "number" && data.format > format.version) {
    throw new SalternError(
      `${format.code}-too-new`,
      `The ${format.noun} at ${where} has format ${data.format}, and this saltern reads up to ${format.version}.`,
      { fix: "A newer saltern wrote it: upgrade." },
    );
  }
  const checked = format.schema.safeParse(data, { jitless: ++checks < CHECKS_BEFORE_COMPILING });
  if (checked.success) return checked.data;
  const [issue] = checked.error.issues;
  throw damaged(format, where, [issue?.path.join("."), issue?.message].filter(Boolean).join(": "));
}

export function parseStored<T>(format: Format<T>, text: string, where: string): T {
  let data: unknown;
  try {
    data = JSON.parse(text);
  } catch {
    // The parser's message quotes the text, which could be anything.
    throw damaged(format, where, text.trim() === "" ? "it is empty" : "it is not valid JSON");
  }
  return checkStored(format, data, where);
}

export function storedText(data: unknown): string {
  return `${JSON.stringify(data, undefined, 2)}\n`;
}

/** A damaged or newer item's error, in one line. */
export function faultOf(error: unknown): string {
  return describeError(error).replaceAll("\n", " ");
}

const RECORD: Format<MachineRecord> = {
  code: "record",
  noun: "record",
  version: RECORD_FORMAT,
  schema: machineRecord,
  fix: "It was left as it is. Repair it, or check whether its machine exists and then remove it.",
};

/** A record's text, with its `recordPath` and its place as a message names it. */
export interface StoredRecord {
  path: string;
  where: string;
  text: string;
}

export function parseRecord({ path, where, text }: StoredRecord): MachineRecord {
  const record = parseStored(RECORD, text, where);
  if (recordPath(record) === path) return record;
  throw damaged(RECORD, where, `it is that of "${record.name}" under ${record.provider}:${record.driver}`);
}

/** Checked first, so that nothing is written that could not be read back. */
export function recordText(record: MachineRecord): string {
  // A run writes too few for zod to earn back the compiling of a parser.
  return storedText(machineRecord.parse(record, { jitless: true }));
}

export function parseRecords(stored: Iterable<StoredRecord>): { records: MachineRecord[]; damaged: DamagedRecord[] } {
  const records: MachineRecord[] = [];
  const unusable: DamagedRecord[] = [];
  for (const item of stored) {
    try {
      records.push(parseRecord(item));
    } catch (error) {
      unusable.push({ ...recordKeyOf(item.path), message: faultOf(error) });
    }
  }
  return { records, damaged: unusable };
}

const hostKeys = z.object({ format: z.literal(1), identity: z.string(), keys: z.array(z.string()) });

export const HOST_KEYS: Format<z.output<typeof hostKeys>> = {
  code: "host-keys",
  noun: "remembered host key",
  version: 1,
  schema: hostKeys,
  fix: "Remove it, and the host's key is learnt again at the next login.",
};

export function hostKeysText(identity: string, keys: string[]): string {
  return storedText({ format: HOST_KEYS.version, identity, keys });
}
