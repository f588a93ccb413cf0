import type { Image, Region, Size, SshKey } from "digitalocean-js";
import type { Catalog, Mapping } from "../kit/index.js";
import type { Account } from "./account.js";
import { asPythonText } from "./machine.js";
import type { Services } from "./services.js";

function listing<T>(pages: string, use: (services: Services) => Promise<T[]>) {
  return (account: Account, signal: AbortSignal): Promise<T[]> =>
    account.answers.answer([pages], signal, () => account.call({ signal, pages }, use));
}

export const allImages = listing<Image>("images", ({ images }) => images.getAllImages());
export const allSizes = listing<Size>("sizes", ({ sizes }) => sizes.getAllSizes());
export const allRegions = listing<Region>("regions", ({ regions }) => regions.getAllRegions());
export const allKeys = listing<SshKey>("ssh_keys", ({ keys }) => keys.getAllKeys());

/** Names need not be unique. A later one of a name is shown as `NAME (ID)`. */
export function byName<T extends { name: string; id?: number }>(things: T[], show: (thing: T) => Mapping): Mapping {
  const named = new Map<string, Mapping>();
  for (const thing of things)
    named.set(named.has(thing.name) ? `${thing.name} (${thing.id})` : thing.name, show(thing));
  return Object.fromEntries(named);
}

export async function catalog(account: Account, kind: Catalog, signal: AbortSignal): Promise<Mapping> {
  if (kind === "images") return byName(await allImages(account, signal), (image) => ({ ...image }));
  if (kind === "locations") return byName(await allRegions(account, signal), asPythonText);
  return Object.fromEntries((await allSizes(account, signal)).map((size) => [size.slug, asPythonText(size)]));
}
