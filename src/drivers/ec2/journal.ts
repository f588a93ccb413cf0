import { entries as anyEntries, forget, type Journal, note as noteAny, type Resource } from "../kit/index.js";

/** A `-request` is a call whose outcome is not known; it gives way to what the call made. */
export type Kind =
  | "instance"
  | "adoption"
  | "spot-request"
  | "volume-request"
  | "volume"
  | "volume-attachment"
  | "address-request"
  | "address"
  | "address-association";

export interface Entry extends Resource {
  kind: Kind;
}

// The kit's own, held to these kinds.
export const entries: (journal: Journal, ...kinds: Kind[]) => Resource[] = anyEntries;
export const note: (journal: Journal, entry: Entry) => Promise<void> = noteAny;

/** Replaces a request with what it made, and when. */
export async function fulfil(journal: Journal, request: Resource, kind: Kind, id: string): Promise<void> {
  await note(journal, { kind, id, data: { ...request.data, slot: request.id } });
  await forget(journal, request);
}
