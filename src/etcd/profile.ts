import * as z from "zod";
import { isMapping, type Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import { expandHome } from "../common/files.js";
import type { Position, Problem } from "../common/problem.js";
import { registerSecret } from "../common/secrets.js";

/** The main configuration, and where its keys were written. */
export interface Options {
  opts: Mapping;
  positionOf?(...path: (string | number)[]): Position | undefined;
}

export interface EtcdProfile {
  /** `host:port`, in the order to try them. */
  endpoints: string[];
  /** Paths of PEM files. With no `ca`, the system's authorities are trusted. */
  tls: { ca?: string; cert?: string; key?: string } | undefined;
  login: { name: string; password: string } | undefined;
  timeoutMs: number;
  /** `undefined`: write msgpack, as Salt does, and read both forms. */
  encodeValues: boolean | undefined;
  /** It has `etcd.require_v2: false`, without which Salt cannot write v3 keys. */
  sharedWithSalt: boolean;
  prefix: string;
  lockTtl: number;
}

const text = z.union([z.string(), z.number().transform(String)], "text");
const flag = z.union([z.boolean(), z.stringbool()], "true or false");
const numeric = z.union([z.number(), z.string().transform(Number)], "a number");
const aHost = z
  .string()
  .regex(/^(https?:\/\/)?([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?\/?$|^[\da-f]*:[\da-f]*:[\da-f:.]*$/i);
const hosts = z
  .union(
    [z.string().transform((list) => list.trim().split(/\s*,\s*/)), z.array(z.string())],
    "a host or a list of them",
  )
  .refine((all) => all.length > 0 && all.every((one) => aHost.safeParse(one).success), "host or host:port, or a list");
const between = (least: number, most: number, what: string) =>
  numeric.refine((value) => value >= least && value <= most, `${what} from ${least} to ${most}`);
const whole = (least: number, most: number, what: string) =>
  between(least, most, what).refine(Number.isInteger, "a whole number");

/** The longest lease that etcd grants, in seconds. */
export const LONGEST_TTL = 9_000_000_000;

const settings = z.object({
  "etcd.host": hosts.default(["127.0.0.1"]),
  "etcd.hosts": hosts.optional(),
  "etcd.port": whole(1, 65535, "a port").default(2379),
  "etcd.username": text.optional(),
  "etcd.password": text.optional(),
  "etcd.ca": text.transform(expandHome).optional(),
  "etcd.client_cert": text.transform(expandHome).optional(),
  "etcd.client_key": text.transform(expandHome).optional(),
  "etcd.require_v2": flag.refine((v2) => !v2, "false or left out: saltern speaks etcd's v3 API only").optional(),
  "etcd.encode_keys": flag.refine((on) => !on, "false or left out: encoded keys cannot be listed by folder").optional(),
  "etcd.encode_values": flag.optional(),
  "etcd.timeout": between(0.1, 3600, "a number of seconds").default(10),
  "etcd.prefix": text.default("/saltern"),
  "etcd.lock_ttl": whole(2, 86_400, "a number of seconds").default(15),
});

const returnerSettings = z.object({
  "etcd.returner": text.optional(),
  "etcd.returner_read_profile": text.optional(),
  "etcd.returner_write_profile": text.optional(),
  "etcd.returner_root": text.default("/salt/return"),
});

const ttlSetting = z.object({ "etcd.ttl": whole(0, LONGEST_TTL, "a number of seconds").optional() });

function settingProblem(options: Options, profile: string | undefined, key: string, fault: string): Problem {
  const at = profile === undefined ? options.positionOf?.(key) : options.positionOf?.(profile, key);
  const subject = profile === undefined ? key : `${key} of etcd profile "${profile}"`;
  return { code: "bad-etcd-setting", at, message: `${subject} ${fault}.` };
}

function isProfile(value: unknown): value is Mapping {
  return isMapping(value) && (value.driver === "etcd" || Object.keys(value).some((key) => key.startsWith("etcd.")));
}

function profileNames(opts: Mapping): string[] {
  return Object.keys(opts).filter((name) => isProfile(opts[name]));
}

/** The profile to use when none is named. `undefined` stands for the keys at the top level. */
export function defaultProfileName(opts: Mapping): string | undefined {
  const names = profileNames(opts);
  if (["etcd.host", "etcd.hosts", "etcd.port"].some((key) => key in opts)) return undefined;
  if (names.length <= 1) return names[0];
  const message = `There are several etcd profiles: ${names.join(", ")}.`;
  throw new ConfigError({ code: "ambiguous-etcd-profile", message, fix: "Choose one with --etcd-profile." });
}

/** Salt would take an unknown profile for localhost, and so hide a misspelling. */
function mappingOf(options: Options, name: string | undefined, namedBy?: string): Mapping {
  const found = name === undefined ? options.opts : options.opts[name];
  if (name === undefined || isProfile(found)) return found as Mapping;
  const known = profileNames(options.opts);
  throw new ConfigError({
    code: "unknown-etcd-profile",
    at: namedBy === undefined ? undefined : options.positionOf?.(namedBy),
    message: `There is no etcd profile "${name}"${namedBy ? `, which ${namedBy} names` : ""}.`,
    fix: `${known.length > 0 ? `Use one of ${known.join(", ")}, or add` : "Add"} a mapping of that name with etcd.host to the main configuration.`,
  });
}

function check<T>(schema: z.ZodType<T>, options: Options, name: string | undefined, namedBy?: string): T {
  const written = Object.entries(mappingOf(options, name, namedBy)).filter(([, value]) => value !== null);
  const checked = schema.safeParse(Object.fromEntries(written));
  if (checked.success) return checked.data;
  const faults = new Map(checked.error.issues.reverse().map((issue) => [String(issue.path[0]), issue.message]));
  throw new ConfigError(
    [...faults].reverse().map(([key, must]) => settingProblem(options, name, key, `must be ${must}`)),
  );
}

function endpointOf(host: string, port: number): string {
  const address = host.replace(/^https?:\/\/|\/$/gi, "");
  if (/^[^[]*:.*:/.test(address)) return `[${address}]:${port}`;
  return /:\d+$/.test(address) ? address : `${address}:${port}`;
}

const NEEDS = [
  ["etcd.username", "etcd.password"],
  ["etcd.password", "etcd.username"],
  ["etcd.client_cert", "etcd.client_key"],
  ["etcd.client_key", "etcd.client_cert"],
] as const;

/** With no `name`, the `etcd.*` keys at the top level. `namedBy` is the setting that gave the name. */
export function readProfile(options: Options, name: string | undefined, namedBy?: string): EtcdProfile {
  const set = check(settings, options, name, namedBy);
  const { "etcd.username": user, "etcd.password": password } = set;
  registerSecret(password);
  const unpaired = NEEDS.filter(([key, other]) => set[key] !== undefined && set[other] === undefined);
  if (unpaired.length > 0) {
    throw new ConfigError(unpaired.map(([key, other]) => settingProblem(options, name, key, `needs ${other} too`)));
  }
  const addresses = set["etcd.hosts"] ?? set["etcd.host"];
  const files = { ca: set["etcd.ca"], cert: set["etcd.client_cert"], key: set["etcd.client_key"] };
  return {
    endpoints: addresses.map((host) => endpointOf(host, set["etcd.port"])),
    tls: files.ca || files.cert || addresses.some((host) => /^https:/i.test(host)) ? files : undefined,
    login: user !== undefined && password !== undefined ? { name: user, password } : undefined,
    timeoutMs: set["etcd.timeout"] * 1000,
    encodeValues: set["etcd.encode_values"],
    sharedWithSalt: set["etcd.require_v2"] === false,
    prefix: set["etcd.prefix"],
    lockTtl: set["etcd.lock_ttl"],
  };
}

export interface ReturnerSettings {
  read: EtcdProfile;
  write: EtcdProfile;
  root: string;
  /** Seconds. 0 keeps returns for ever. */
  ttl: number;
}

/** `undefined` when no returner is set. */
export function readReturnerSettings(options: Options): ReturnerSettings | undefined {
  const set = check(returnerSettings, options, undefined);
  const firstSet = (...keys: (keyof typeof set)[]) => keys.find((key) => set[key]);
  const writeKey = firstSet("etcd.returner_write_profile", "etcd.returner");
  if (!writeKey) return undefined;
  const readKey = firstSet("etcd.returner_read_profile", "etcd.returner") ?? writeKey;
  const ttlIn = (profile: string | undefined) => check(ttlSetting, options, profile)["etcd.ttl"];
  return {
    read: readProfile(options, set[readKey], readKey),
    write: readProfile(options, set[writeKey], writeKey),
    root: set["etcd.returner_root"],
    ttl: (writeKey === "etcd.returner" ? (ttlIn(undefined) ?? ttlIn(set[writeKey])) : ttlIn(set[writeKey])) ?? 0,
  };
}
