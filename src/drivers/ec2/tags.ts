import type { ResourceType, Tag, TagSpecification } from "@aws-sdk/client-ec2";
import type { Labels } from "../driver.js";

export type Tags = Record<string, string>;

export const TOKEN_TAG = "saltern:token";
/** Tells apart the volumes and addresses of one machine. */
export const SLOT_TAG = "saltern:slot";
const LABEL_TAGS = {
  token: TOKEN_TAG,
  profile: "saltern:profile",
  minionId: "saltern:minion-id",
  fleet: "saltern:fleet",
  expires: "saltern:expires",
} satisfies Record<keyof Labels, string>;

export function tagList(tags: Tags): Tag[] {
  return Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
}

export function tagsOf({ Tags = [] }: { Tags?: Tag[] }): Tags {
  return Object.fromEntries(Tags.map(({ Key = "", Value = "" }) => [Key, Value]));
}

export function tagged(ResourceType: ResourceType, tags: Tags): TagSpecification {
  return { ResourceType, Tags: tagList(tags) };
}

export function labelTags(labels: Labels): Tags {
  const pairs = Object.entries(LABEL_TAGS).map(([label, tag]) => [tag, labels[label as keyof Labels]]);
  return Object.fromEntries(pairs.filter(([, value]) => value !== undefined).map(([tag, value]) => [tag, `${value}`]));
}

export function labelsOf(tags: Tags): Labels {
  const pairs = Object.entries(LABEL_TAGS).map(([label, tag]) => [label, tags[tag]]);
  const { expires, ...labels } = Object.fromEntries(pairs.filter(([, value]) => value));
  // An expiry that someone has garbled must not read as "long ago".
  return /^\d+(\.\d+)?$/.test(expires) ? { ...labels, expires: Number(expires) } : labels;
}
