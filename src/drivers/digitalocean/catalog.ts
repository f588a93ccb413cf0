import type { Image, Region, Size, SshKey } from "digitalocean-js";
import { byName, type Catalog, type Mapping } from "../kit/index.js";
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

export async function catalog(account: Account, kind: Catalog, signal: AbortSignal): Promise<Mapping> {
  if (kind === "images") return byName(await allImages(account, signal));
  if (kind === "locations") return byName(await allRegions(account, signal), asPythonText);
  return Object.fromEntries((await allSizes(account, signal)).map((size) => [size.slug, asPythonText(size)]));
}
