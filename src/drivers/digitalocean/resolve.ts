import type { Image, Region, Size } from "digitalocean-js";
import { Findings, orAbsent } from "../kit/index.js";
import type { Account } from "./account.js";
import { allImages, allKeys, allRegions, allSizes } from "./catalog.js";
import { keyNames } from "./login.js";
import type { DropletSpec } from "./settings.js";

/** What the settings' names stand for. What could not be found is absent, and is in `found`. */
export interface Resolved {
  image?: Image;
  size?: Size;
  region?: Region;
  keyIds: number[];
  found: Findings;
}

/** A slug or an id is asked for directly, since the list of images runs to many pages. */
async function imagesCalled(account: Account, name: string, signal: AbortSignal): Promise<Image[]> {
  const ask = () => account.call({ signal }, ({ images }) => images.getExistingImageBySlug(name)).catch(orAbsent);
  const image = /^\w[\w.-]*$/.test(name) && (await account.answers.answer(["image", name], signal, ask));
  return image ? [image] : (await allImages(account, signal)).filter((one) => one.name === name);
}

async function keysCalled(account: Account, name: string, signal: AbortSignal) {
  return (await allKeys(account, signal)).filter((key) => [key.name, `${key.id}`, key.fingerprint].includes(name));
}

export async function resolve(account: Account, spec: DropletSpec, signal: AbortSignal): Promise<Resolved> {
  const found = new Findings(spec);
  const { alias } = spec.provider;

  async function theOne<T extends object>(
    [setting, what, listing]: [string, string, string],
    name: string | undefined,
    find: (name: string) => Promise<T[]>,
  ): Promise<T | undefined> {
    const see = `saltern ${listing} ${alias} shows the choices.`;
    if (!name)
      return found.missing("provider", `${spec.name} has no ${setting}, which DigitalOcean needs.`, `Set it: ${see}`);
    const matches = await find(name);
    if (matches.length === 1) return matches[0];
    const code = `unknown-${what.toLowerCase().replace(" ", "-")}`;
    if (matches.length === 0) return found.add(setting, code, `DigitalOcean has no ${what} "${name}".`, see);
    const fix = `Give one of their ids: ${matches.map((one) => "id" in one && one.id).join(", ")}.`;
    return found.add(setting, "ambiguous-name", `DigitalOcean has more than one ${what} "${name}".`, fix);
  }

  const { settings } = spec;
  const image = await theOne(["image", "image", "--list-images"], settings.image, (name) =>
    imagesCalled(account, name, signal),
  );
  const size = await theOne(["size", "size", "--list-sizes"], settings.size, async (name) =>
    (await allSizes(account, signal)).filter(({ slug }) => slug === name.toLowerCase()),
  );
  const region = await theOne(["location", "region", "--list-locations"], settings.location, async (name) =>
    (await allRegions(account, signal)).filter((one) => one.slug === name.toLowerCase() || one.name === name),
  );
  const keyIds = new Set<number>();
  for (const name of keyNames(spec)) {
    const setting = name === settings.ssh_key_name ? "ssh_key_name" : "ssh_key_names";
    const key = await theOne([setting, "SSH key", "-f list_keypairs"], name, () => keysCalled(account, name, signal));
    if (key?.id) keyIds.add(key.id);
  }
  return { image, size, region, keyIds: [...keyIds], found };
}
