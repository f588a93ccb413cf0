import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Mapping } from "../../common/data.js";
import { readIfPresent } from "../../common/files.js";
import { fingerprint, type KeyPair } from "../../common/salt-keys.js";
import type { Channel } from "../channel.js";
import { requireNamedMaster } from "../confine.js";
import { Exit } from "../exit.js";
import { isSignedBy, signText } from "../identity.js";
import type { Options } from "../options.js";
import type { Minion } from "./minion.js";

export interface Address {
  host: string;
  port: number;
}

export type Admission = { act: "accept"; ticket: string; publishPort: number } | { act: "pend" | "denied" | "reject" };

// These begin as Salt's messages do, since people and programs search logs for them.
export const PENDING = "The Salt Master has cached the public key for this node";
export const REJECTED =
  "The Salt Master has rejected this minion's public key! Delete it there, and restart this minion.";

export function mastersOf(options: Options): Address[] {
  requireNamedMaster(options.master, options.config_dir);
  return [options.master ?? "salt"].flat().map((entry) => {
    const [, host = String(entry), port = options.master_port] =
      /^\[(.+)\](?::(\d+))?$/.exec(String(entry)) ?? /^([^:]+):(\d+)$/.exec(String(entry)) ?? [];
    return { host, port: Number(port) };
  });
}

async function checkMasterKey(options: Options, publicKey: string): Promise<void> {
  const cache = join(options.pki_dir, "minion_master.pub");
  const cached = await readIfPresent(cache);
  if (cached !== undefined && cached.trim() !== publicKey.trim()) {
    throw new Error(
      `The master key has changed. The Salt Master server's public key did not authenticate! If it is right, remove ${cache}`,
    );
  }
  if (cached === undefined) writeFileSync(cache, publicKey);
  const actual = fingerprint(publicKey, options.hash_type);
  if (options.master_finger && options.master_finger !== actual) {
    throw new Exit(
      42,
      `The specified fingerprint in the master configuration file:\n${options.master_finger}\n` +
        `Does not match the authenticating master's key:\n${actual}`,
    );
  }
}

/** Each side signs the other's challenge. The master's key is pinned only once it has accepted ours, as in Salt. */
export async function signIn(channel: Channel, { id, grains, options }: Minion, pair: KeyPair): Promise<Admission> {
  const challenge = randomUUID();
  const master = await channel.request<Record<"publicKey" | "signature" | "challenge", string>>({
    cmd: "hello",
    challenge,
  });
  if (!isSignedBy(master.publicKey, `master ${challenge}`, master.signature)) {
    throw new Error("The Salt Master server's public key did not authenticate!");
  }
  const signature = signText(`minion ${master.challenge}`, pair.privateKey);
  const admission = await channel.request<Admission>({ cmd: "auth", id, publicKey: pair.publicKey, signature, grains });
  if (admission.act === "accept") await checkMasterKey(options, master.publicKey);
  return admission;
}

/** The same minion, with its files and pillar from the master. */
export function servedBy(channel: Channel, minion: Minion): Minion {
  if (minion.options.file_client === "local") return minion;
  return {
    ...minion,
    files: async (path) => (await channel.request<{ files: Record<string, string> }>({ cmd: "files", path })).files,
    pillar: async () => (await channel.request<{ pillar: Mapping }>({ cmd: "pillar" })).pillar,
  };
}
