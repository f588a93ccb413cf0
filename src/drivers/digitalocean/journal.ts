import { journalOf, type Resource } from "../kit/index.js";

/** The kit notes the droplet and its login key. */
export interface Entry extends Resource {
  kind: "dns-record";
}

export const { entries, note, intent } = journalOf<Entry>();
