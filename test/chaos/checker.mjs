// The six rules. What a run reported is only ever a claim, to be held against what is there.
import { lookAt, machinesIn, whyNotLive, writings } from "./look.mjs";

/** The start of any private key that the product makes, after its PEM header or without one. */
const PRIVATE_KEY =
  /(RSA|OPENSSH) PRIVATE KEY-----(\s|\\n|",")*[\w+/]{40}|MIIE[a-z][a-zA-Z]IBAAKCAQ|b3BlbnNzaC1rZXktdjE/;

/** One round's reports, as `[name, entry]`. A destroy's entries are under their provider and driver. */
function entriesOf(runs, goal) {
  const below = (mappings) => mappings.flatMap((mapping) => Object.values(mapping));
  const outputs = runs.map(({ output }) => output);
  return (goal === "destroy" ? below(below(outputs)) : outputs).flatMap((output) => Object.entries(output));
}

export const differs = (one, other) => Boolean(one) !== Boolean(other) || one?.state !== other?.state;

export function isListed({ marks = [] }, leftBehind) {
  const words = (text) => ` ${String(text).replace(/[^\w-]+/g, " ")} `;
  return marks.some((mark) => mark && leftBehind.some((line) => words(line).includes(words(mark))));
}

/** `[place, secret, machine]` for each of the `[place, text, machine]` that holds a secret. */
export function leaks({ secrets }, texts) {
  return texts.flatMap(([place, text, machine]) => {
    const secret = secrets.find((one) => text.includes(one)) ?? PRIVATE_KEY.exec(text)?.[0];
    return secret ? [[place, secret, machine]] : [];
  });
}

export class Checker {
  /** `{rule, message}` */
  violations = [];
  #world;
  #machines;
  /** What was there before any run, what the last round left, and what belongs to machines that were finished. */
  #original;
  #previous;
  #finished = new Map();
  #onceVerified = new Set();
  /** What a round found in a host's temp folder and had to excuse. */
  #excused = new Set();

  constructor(world) {
    this.#world = world;
    this.#machines = new Map(world.scenario.machines.map((machine) => [machine.name, machine]));
  }

  async begin() {
    this.#original = await lookAt(this.#world);
    this.#previous = this.#original;
  }

  /** `calm` is a round with no faults, and `names` are the machines that it asked for. */
  async check({ runs, goal, calm, names }) {
    const now = await lookAt(this.#world);
    const entries = entriesOf(runs, goal);
    const round = {
      ...{ runs, goal, calm, names, now, entries },
      verifiedEarlier: new Set(this.#onceVerified),
      killed: runs.some((run) => run.killed),
      succeeded: new Set(entries.filter(([, entry]) => !entry.Error).map(([name]) => name)),
      leftBehind: entries.flatMap(([, entry]) => entry.left_behind ?? []),
    };
    for (const { crash } of runs) if (crash) this.#fail("crash", crash);
    if (goal === "create") await this.#verifiedAreLive(round);
    else this.#destroyedAreGone(round);
    this.#namesAreUnique(round);
    await this.#changesAreAccountedFor(round);
    await this.#secretsAreKept(round);
    if (calm) await this.#mapIsReached(round);
    for (const [key, thing] of now)
      if (goal === "create" && round.succeeded.has(thing.owner) && thing.kind !== "minion")
        this.#finished.set(key, thing);
    this.#previous = now;
    return now;
  }

  wasVerified(name) {
    return this.#onceVerified.has(name);
  }

  #fail(rule, message) {
    this.violations.push({ rule, message });
  }

  async #verifiedAreLive({ runs, names, now, entries }) {
    for (const { ok, output } of runs) {
      const unproved = names.filter((name) => output[name]?.verified !== "ping" || output[name].Error);
      if (ok && unproved.length > 0) this.#fail(1, `exit 0, though ${unproved} was not reported as verified`);
    }
    for (const name of new Set(entries.filter(([, { verified }]) => verified === "ping").map(([name]) => name))) {
      const why = await whyNotLive(this.#world, now, name);
      if (why) this.#fail(1, `${name} was reported as verified, but ${why}`);
      else this.#onceVerified.add(name);
    }
  }

  #destroyedAreGone({ runs, now, succeeded, calm }) {
    const all = calm || runs.some(({ ok }) => ok);
    for (const [key, { kind, owner }] of now) {
      const remains = !this.#original.has(key) && kind !== "backup" && (all || succeeded.has(owner));
      if (remains) this.#fail(calm ? 6 : 1, `${key} is still there after it was destroyed`);
    }
  }

  #namesAreUnique({ now }) {
    for (const name of this.#machines.keys()) {
      const ids = machinesIn(now, name).map(({ id }) => id);
      if (ids.length > 1) this.#fail(2, `${name} has several machines: ${ids.join(", ")}`);
      else if (this.#world.cloud.doubled?.has(name)) this.#fail(2, `${name} had two requests' machines at once`);
    }
  }

  /** Whether the run had leave to change a thing that it did not make. */
  #mayChange({ kind, owner }) {
    const machine = this.#machines.get(owner);
    if (!machine || !["accepted key", "minion"].includes(kind)) return false;
    return this.#world.scenario.replaceKey || (kind === "minion" && machine.obstacle === "own-minion");
  }

  /** Rules 3 and 4, for each thing that is not as it was before any run. */
  async #changesAreAccountedFor(round) {
    const { now, goal } = round;
    for (const key of new Set([...this.#original.keys(), ...now.keys()])) {
      const [was, is] = [this.#original.get(key), now.get(key)];
      if (!differs(was, is)) continue;
      const unchanged = !differs(this.#previous.get(key), is);
      if (was && !this.#mayChange(was)) this.#fail(4, `${key} was ${is ? "changed" : "removed"}`);
      else if (this.#isAccountedFor(is ?? was, unchanged, round)) continue;
      else if (was) this.#fail(4, `${key} was not put back, and is not in left_behind`);
      else this.#fail(3, `${key} belongs to no working machine, and is not in left_behind`);
    }
    for (const [key, was] of goal === "create" ? this.#finished : []) {
      if (differs(was, now.get(key))) this.#fail(4, `${key}, of a machine that was finished, was changed or removed`);
    }
  }

  #isAccountedFor(thing, unchanged, { goal, calm, killed, succeeded, verifiedEarlier, leftBehind, now }) {
    const { owner } = thing;
    if (killed || isListed(thing, leftBehind)) return true;
    const hasMachine = (things) => machinesIn(things, owner).length > 0;
    if (goal === "create" && (succeeded.has(owner) || this.#finished.has(`${thing.kind} ${thing.id}`))) return true;
    // A machine that was verified in an earlier round is a wanted one, whatever has become of its minion.
    if (goal === "create" && verifiedEarlier.has(owner) && hasMachine(now) && (unchanged || thing.kind === "minion"))
      return true;
    // An earlier round has answered for it. Only a run with no faults is sure to get as far as clearing it up.
    return unchanged && !calm && hasMachine(now) === hasMachine(this.#previous);
  }

  async #secretsAreKept({ runs, now, killed, calm, leftBehind }) {
    const outputs = runs.map(({ said }) => ["the output", said]);
    for (const [place, secret, machine] of leaks(this.#world, [...outputs, ...(await writings(this.#world, now))])) {
      // Uploads on a host that could not be reached are a leak only if nobody is told.
      const uploads = machine && /\.saltcloud[^/]*/.exec(place)?.[0];
      const told =
        uploads && (killed || leftBehind.some((line) => line.includes(uploads)) || isListed(machine, leftBehind));
      if (!calm && (told || this.#excused.has(uploads))) this.#excused.add(uploads);
      else this.#fail(5, `a secret (${secret.slice(0, 14)}...) is in ${place}`);
    }
  }

  /** Whether what stood in the machine's way from the start is something that the run must refuse to touch. */
  #isBlocked({ obstacle }) {
    return obstacle === "namesake" || (["key", "other-minion"].includes(obstacle) && !this.#world.scenario.replaceKey);
  }

  async #mapIsReached({ runs: [run], goal, names, now, succeeded }) {
    if (goal === "destroy") return;
    for (const name of names) {
      const machine = this.#machines.get(name);
      const { Error: error, error_code: code } = run.output[name] ?? {};
      if (succeeded.has(name)) continue;
      const waits = code === "skipped" && machine.requires.some((other) => !succeeded.has(other));
      const silent = this.#onceVerified.has(name) && (await whyNotLive(this.#world, now, name));
      if (error && (waits || silent || this.#isBlocked(machine))) continue;
      this.#fail(6, `with the faults off, ${name} failed: ${error ?? run.said.slice(-400)}`);
    }
    if (!run.ok && names.every((name) => succeeded.has(name)))
      this.#fail(6, `with the faults off, the run failed: ${run.said.slice(-400)}`);
  }
}
