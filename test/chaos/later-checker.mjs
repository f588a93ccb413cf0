// The rules, for commands on a fleet that works. Each command says whom it is meant for, and may change nobody else.
import { differs, isListed, leaks } from "./checker.mjs";
import { lookAt, machinesIn, recordsIn, whyNotLive, writings } from "./look.mjs";

/** A destroy leaves these. */
const LASTING = ["host", "backup"];

export class LaterChecker {
  #world;
  #violations;
  /** Each thing's owner when it was first seen: a volume that has been detached no longer shows it. */
  #owners = new Map();
  /** The keys of the things that the commands have made. */
  #made = new Set();
  /** What the last command left. */
  now = new Map();

  constructor(world, violations) {
    this.#world = world;
    this.#violations = violations;
  }

  /** Takes in what is there. With `owner`, all that is new belongs to that name, whatever it is called. */
  async look(owner) {
    const things = await lookAt(this.#world);
    this.written = await writings(this.#world, things);
    for (const thing of recordsIn(this.#world, this.written)) things.set(`${thing.kind} ${thing.id}`, thing);
    for (const [key, thing] of things) {
      if (!this.#owners.has(key)) this.#owners.set(key, owner ?? thing.owner);
      if (this.#owners.get(key) === "stranger") thing.owner = "stranger";
    }
    this.now = things;
  }

  fail(rule, message) {
    this.#violations.push({ rule, message });
  }

  /**
   * `meant` are the names whose things the command may change, besides what these commands made. If it exits 0, `gone`
   * must have nothing left, and `live` must be working minions. With `succeeds`, it must exit 0.
   */
  async check(run, { meant = [], gone = [], live = [], succeeds, calm }) {
    const before = this.now;
    await this.look();
    const { now } = this;
    if (run.crash) this.fail("crash", run.crash);
    if (succeeds && !run.ok) this.fail(6, `with the faults off, it failed: ${run.why}`);
    for (const [key, was] of before) {
      const mayChange = this.#made.has(key) || meant.includes(this.#owners.get(key));
      if (!mayChange && differs(was, now.get(key)))
        this.fail(4, `${key} was ${now.has(key) ? "changed" : "removed"}, though the command was not meant for it`);
    }
    for (const [key, thing] of now) {
      const owner = this.#owners.get(key);
      if (run.ok && gone.includes(owner) && !LASTING.includes(thing.kind))
        this.fail(1, `exit 0, but ${key} is still there`);
      if (!before.has(key)) this.#made.add(key);
      const isStray = thing.owner === undefined && !thing.isData && this.#made.has(key);
      if (isStray && !run.killed && (calm || !before.has(key)) && !isListed(thing, run.leftBehind))
        this.fail(3, `${key} belongs to no machine, and is not in left_behind`);
    }
    for (const name of run.ok ? live : []) await this.demandLive(name, "exit 0");
    for (const [place, secret] of leaks(this.#world, [["the output", run.said], ...this.written]))
      if (calm || !place.includes(".saltcloud")) this.fail(5, `a secret (${secret.slice(0, 14)}...) is in ${place}`);
  }

  async demandLive(name, claim) {
    const why = await whyNotLive(this.#world, this.now, name);
    if (why) this.fail(1, `${claim}, but ${name} is no working minion: ${why}`);
    const ids = machinesIn(this.now, name).map(({ id }) => id);
    if (ids.length > 1) this.fail(2, `${name} has several machines: ${ids.join(", ")}`);
  }
}
