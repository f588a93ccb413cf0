import { isMapping, type Mapping, mergeDeep } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import { sharedClient } from "./client.js";
import { type Options, readProfile } from "./profile.js";

interface Source {
  profile: string | undefined;
  root: string;
}

const ENTRY = /^(?:(?!root=)(?<profile>\S+)(?:\s+|$))?(?:root=(?<root>(?:[^\s%]|%%|%\(minion_id\)s)*))?$/;

function sourcesOf(options: Options): Source[] {
  const entries: unknown[] = [options.opts.ext_pillar ?? []].flat();
  return entries.flatMap((entry, index) => {
    if (!isMapping(entry) || !("etcd" in entry)) return [];
    const parts = typeof entry.etcd === "string" ? ENTRY.exec(entry.etcd.trim())?.groups : undefined;
    if (parts) return { profile: parts.profile, root: parts.root || "/" };
    throw new ConfigError({
      code: "bad-ext-pillar",
      at: options.positionOf?.("ext_pillar", index),
      message: `ext_pillar has an etcd entry that cannot be read: ${JSON.stringify(entry.etcd)}.`,
      fix: 'Write it as "PROFILE" or "PROFILE root=/path/%(minion_id)s".',
    });
  });
}

export function hasPillar(options: Options): boolean {
  return sourcesOf(options).length > 0;
}

/** The machine's pillar from the etcd entries of `ext_pillar`, later ones laid over earlier ones. */
export async function readPillar(options: Options, minionId: string, signal: AbortSignal): Promise<Mapping> {
  let pillar: Mapping = {};
  for (const { profile, root } of sourcesOf(options)) {
    const client = sharedClient(readProfile(options, profile, "ext_pillar"));
    const path = root.replace(/%%|%\(minion_id\)s/g, (field) => (field === "%%" ? "%" : minionId));
    const { readTree } = await import("./keys.js");
    pillar = mergeDeep(pillar, (await readTree(client, path, signal)) ?? {});
  }
  return pillar;
}
