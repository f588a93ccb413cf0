import type { Droplet } from "digitalocean-js";
import type { Mapping, SettingKinds } from "../kit/index.js";
import type { DropletSpec } from "./settings.js";
import { hasTag } from "./tags.js";

const FEATURES = { ipv6: "ipv6", monitoring: "monitoring", backups_enabled: "backups" } as const;

export const SETTING_KINDS: SettingKinds = {
  fixed: [
    ...["image", "size", "location", "vpc_uuid", ...Object.keys(FEATURES)],
    ...["create_dns_record", "dns_domain", "dns_hostname"],
  ],
  tags: ["tags"],
};

/** `written` if it is one of the thing's names, else the first of them. */
function spelt(written: string | undefined, ...names: (string | number | null | undefined)[]): string | undefined {
  const known = names.filter(Boolean).map(String);
  return known.some((name) => name.toLowerCase() === written?.toLowerCase()) ? written : known[0];
}

export function observe(droplet: Droplet & { vpc_uuid?: string }, { settings }: DropletSpec): Mapping {
  const { image, region, features = [] } = droplet;
  const shown: Mapping = {
    size: spelt(settings.size, droplet.size_slug),
    location: spelt(settings.location, region?.slug, region?.name),
    tags: settings.tags.filter((tag) => hasTag(droplet, tag)),
  };
  // A public image loses its slug to its next build, and then nothing shows what it was asked for by.
  const name = spelt(settings.image, image?.slug, image?.name, image?.id);
  if (name === settings.image || image?.slug || image?.type === "snapshot" || image?.type === "custom")
    shown.image = name;
  if (settings.vpc_uuid) shown.vpc_uuid = droplet.vpc_uuid;
  for (const [setting, feature] of Object.entries(FEATURES)) {
    if (settings[setting as keyof typeof FEATURES] !== undefined) shown[setting] = features.includes(feature);
  }
  return shown;
}
