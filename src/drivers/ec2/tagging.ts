import { type Arguments, badArgument, commaList, type Mapping, required } from "../kit/index.js";
import { filters } from "./api.js";
import { NOT_FOUND } from "./failure.js";
import type { Seen } from "./machine.js";
import type { Region } from "./region.js";
import { OWN_KEYS, type Tags, tagList, tagsOf } from "./tags.js";
import { setOf } from "./xml.js";

export async function getTags(region: Region, id: string, signal: AbortSignal): Promise<Mapping[]> {
  return setOf(await region.pages("DescribeTags", { Filters: filters({ "resource-id": id }) }, signal), "tagSet");
}

function tagsOnce(region: Region, id: string, test: (tags: Mapping[]) => boolean, signal: AbortSignal) {
  return region.shown(
    `the tags of ${id}`,
    () => getTags(region, id, signal).then((tags) => test(tags) && tags),
    signal,
  );
}

export async function setTags(region: Region, id: string, tags: Tags, signal: AbortSignal): Promise<Mapping[]> {
  const Tags = tagList(tags);
  if (Tags.length === 0) throw badArgument("There are no tags to set.", "Add KEY=VALUE to the command.");
  await region.call("CreateTags", { Resources: [id], Tags }, signal);
  const allSet = (shown: Mapping[]): boolean =>
    Tags.every(({ Key, Value }) =>
      shown.some(({ key, value }) => key === Key && `${value ?? ""}`.trim() === Value?.trim()),
    );
  return tagsOnce(region, id, allSet, signal);
}

export async function deleteTags(region: Region, id: string, args: Arguments, signal: AbortSignal): Promise<Mapping[]> {
  const keys = commaList(required(args, "tags"), "tags") ?? [];
  // To EC2, no keys means all of them.
  if (keys.length === 0) throw badArgument("tags names no tag.", "Write it as tags=a,b.");
  await region.call("DeleteTags", { Resources: [id], Tags: keys.map((Key) => ({ Key })) }, signal);
  return tagsOnce(region, id, (shown) => shown.every(({ key }) => !keys.includes(`${key}`)), signal);
}

/** Sets the `wanted` tags, and takes away those of the `old` keys that are not among them. */
export async function changeTags(
  region: Region,
  id: string,
  old: string[],
  wanted: Tags,
  signal: AbortSignal,
): Promise<void> {
  const dropped = old.filter((key) => !Object.hasOwn(wanted, key)).map((Key) => ({ Key }));
  const Tags = tagList(wanted);
  if (dropped.length > 0) await region.call("DeleteTags", { Resources: [id], Tags: dropped }, signal);
  if (Tags.length > 0) await region.call("CreateTags", { Resources: [id], Tags }, signal, { lagging: NOT_FOUND });
}

/** Sets `tags`, and takes away the labels that are not among them. */
export function replaceLabels(region: Region, instance: Seen, tags: Tags, signal: AbortSignal): Promise<void> {
  const old = OWN_KEYS.filter((key) => key in tagsOf(instance));
  return changeTags(region, instance.id, old, tags, signal);
}
