import type { ResourceType, Tag, TagSpecification } from "@aws-sdk/client-ec2";
import { LABEL_KEYS, labelPairs, labelsFrom, type StoredLabels } from "../kit/index.js";

export type Tags = Record<string, string>;

export const OWN_KEYS: string[] = LABEL_KEYS.map((key) => `saltern:${key}`);
export const TOKEN_TAG = "saltern:token";
/** Tells apart the volumes and addresses of one machine. */
export const SLOT_TAG = "saltern:slot";

/** The filters that find a machine's volume or address. */
export function inSlot(token: string, slot: string): Record<string, string> {
  return { [`tag:${TOKEN_TAG}`]: token, [`tag:${SLOT_TAG}`]: slot };
}

export function tagList(tags: Tags): Tag[] {
  return Object.entries(tags).map(([Key, Value]) => ({ Key, Value }));
}

export function tagsOf({ Tags = [] }: { Tags?: Tag[] }): Tags {
  return Object.fromEntries(Tags.map(({ Key = "", Value = "" }) => [Key, Value]));
}

export function tagged(ResourceType: ResourceType, tags: Tags): TagSpecification {
  return { ResourceType, Tags: tagList(tags) };
}

export function labelTags(labels: StoredLabels): Tags {
  return Object.fromEntries(labelPairs(labels, "saltern:"));
}

export function labelsOf(tags: Tags): StoredLabels {
  return labelsFrom((key) => tags[`saltern:${key}`]);
}
