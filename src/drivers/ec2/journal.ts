import { forget, type Journal, journalOf, type Resource } from "../kit/index.js";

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

export const { entries, note, intent } = journalOf<Entry>();

/** Replaces a request with what it made, and when. */
export async function fulfil(journal: Journal, request: Entry, kind: Kind, id: string): Promise<void> {
  await note(journal, { kind, id, data: { ...request.data, slot: request.id } });
  await forget(journal, request);
}
