// The clouds that a seed can be played on: one for each file of clouds/, whose default export starts it.
//
// That function takes the lab's login key, the names that a stranger's machines are to have, and `judge`, which decides
// the fate of each request. It gives the cloud's settings (`provider`, `profile`, `extras`), `secrets`, `lag(ms)`,
// `hosts(name)`, `settle()`, `stop()` and `look()`, which lists things: `{kind, id, owner, marks, state, root, isData}`.
// `owner` is a machine's name, and any of `marks` names the thing in `left_behind`. A machine's `root` is where its
// files can be read. `isData` marks a volume that `replace` must keep. Each start is another account.
//
// These are optional:
//   doubled          the names that ever had machines of two tokens at once
//   hide(id, isOn)   listings miss the machine, though it can be got by its id
//   copy(id, name)   a stranger makes a machine with the same tags
//   rotated()        the provider's settings with a new credential for the same account
//   elsewhere()      profile settings for another location
//   adoptable(name)  a stranger's machine with a host, as its `id` and the `settings` that adopt it
import { readdirSync } from "node:fs";
import { join } from "node:path";

export const CLOUDS = readdirSync(join(import.meta.dirname, "clouds"))
  .map((file) => file.replace(/\.mjs$/, ""))
  .sort();

export async function startCloud(name, ...args) {
  return (await import(`./clouds/${name}.mjs`)).default(...args);
}
