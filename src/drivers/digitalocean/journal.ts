import { journalOf, type Resource } from "../kit/index.js";

/** A `droplet-request` is a call whose outcome is not known; it gives way to the droplet. */
type Kind = "droplet-request" | "droplet" | "ssh-key" | "dns-record";

export interface Entry extends Resource {
  kind: Kind;
}

export const { entries, note, intent } = journalOf<Entry>();
