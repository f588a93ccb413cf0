import type { Mapping } from "../common/data.js";
import { sharedClient } from "./client.js";
import { readProfile } from "./profile.js";
import { decodeValue } from "./values.js";

/** The value of `sdb://PROFILE/KEY`, or `undefined` if there is no such key. As in Salt, no `/` is put before it. */
export async function readSdbValue(profile: string, opts: Mapping, key: string, signal: AbortSignal): Promise<unknown> {
  const client = sharedClient(readProfile({ opts }, profile));
  const entry = await client.get(key, signal);
  return entry && decodeValue(client, entry);
}
