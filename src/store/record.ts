import * as z from "zod";

export const RECORD_FORMAT = 2;

const resource = z.object({ kind: z.string(), id: z.string(), data: z.record(z.string(), z.string()).optional() });

const oneMachine = z.looseObject({
  /** Format 1 has no `project` or `account`. */
  format: z.literal([1, RECORD_FORMAT]),
  name: z.string(),
  /** The provider's alias. */
  provider: z.string(),
  driver: z.string(),
  /** Part of its path, if another project had a record of this name first. */
  slot: z.string().optional(),
  project: z.string().optional(),
  /** The account that the machine is in, as its cloud names it. */
  account: z.string().optional(),
  profile: z.string().optional(),
  /** The map or roster that named it, as an absolute path. */
  map: z.string().optional(),
  roster: z.string().optional(),
  fleet: z.string().optional(),
  /** Unique to the request that made it; also a tag on the machine. */
  token: z.string(),
  /** The run that last worked on it. */
  jid: z.string(),
  createdAt: z.string(),
  /** `unfinished` until it is verified, then `verified` until its follow-ups are done. */
  status: z.enum(["unfinished", "verified", "finished", "destroying"]),
  /** The last step that it reached. */
  step: z.string(),
  machineId: z.string().optional(),
  location: z.string().optional(),
  /** When its `ttl` runs out, in seconds since the epoch. */
  expires: z.number().optional(),
  /** Someone else made the machine, or the minion of an existing host. */
  adopted: z.boolean().optional(),
  /** A destroy was asked for and did not finish, so the disks that it would have deleted may still go. */
  destroyRequested: z.boolean().optional(),
  resources: z.array(resource),
  login: z
    .object({
      host: z.string().optional(),
      port: z.number().optional(),
      username: z.string().optional(),
      keyFile: z.string().optional(),
    })
    .optional(),
  /** Absent with `deploy: false`. */
  minionId: z.string().optional(),
  /** The minion keys that we gave it, newest last. */
  fingerprints: z.array(z.string()),
  /** Written by 0.1.0 while salt-api made the key, whose fingerprint was then unknown. */
  keyRequested: z.boolean().optional(),
  /** The masters that its key may be accepted on. */
  masters: z.array(z.string()).optional(),
  /** Accepted public keys that we replaced, by master, until the new one is verified. */
  replacedKeys: z.record(z.string(), z.string()).optional(),
  /** The machine of its map that is its master. */
  master: z.object({ name: z.string(), provider: z.string(), driver: z.string() }).optional(),
  /** The directory of uploads, while it may be on the host. */
  uploads: z.string().optional(),
  /** What the host had before the script ran, until the new minion is verified. */
  previous: z
    .object({
      backup: z.string(),
      running: z.boolean(),
      configured: z.boolean(),
      master: z.boolean().optional(),
      installed: z.boolean().optional(),
      /** The services that were disabled. */
      disabled: z.array(z.enum(["minion", "master", "syndic"])).optional(),
    })
    .optional(),
  verified: z.string().optional(),
  /** The Salt that its host was last seen to have. */
  saltVersion: z.string().optional(),
  /** The follow-ups that are done, each by a digest of its settings. */
  followUps: z.array(z.string()),
  /** Exported values. Secret ones are never here. */
  exports: z.record(z.string(), z.string()).optional(),
  /** The settings last applied, with secrets as digests. One that is absent is not known, and is not compared. */
  applied: z.record(z.string(), z.unknown()).optional(),
  /** The names of the settings that its last apply was given outside any file, as by Salt's `vm_overrides`. */
  overridden: z.array(z.string()).optional(),
  /** The name of the backup of a working minion's files, while those are being changed. */
  editing: z.string().optional(),
  /** An upgrade has begun, and its minion is not yet verified. */
  upgrading: z.boolean().optional(),
  /** Digests of the host's `minion` and `grains` files as we wrote them. */
  written: z.object({ minion: z.string().optional(), grains: z.string().optional() }).optional(),
});

/** What we know of one machine. It holds no private key, password or credential. Unknown fields are kept. */
export const machineRecord = oneMachine.extend({
  /** The machine that this one replaces, for as long as that exists. */
  predecessor: oneMachine.optional(),
});

export type MachineRecord = z.output<typeof machineRecord>;
export type RecordKey = Pick<MachineRecord, "provider" | "driver" | "name" | "slot">;
