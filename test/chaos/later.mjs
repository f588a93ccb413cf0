// What may happen to a fleet once it works. Each story changes the world or the settings, and then runs commands.
//
// A story gets the `world`, its `machines`, one of them as `target`, the dice as `roll`, the `checker`, and
// `run(command, step)`. A step has the library's options, `faults`, the `settings` that differ from the fleet's own
// (see `World.configure`), and what must hold afterwards (see `LaterChecker.check`).
import { createPublicKey } from "node:crypto";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { textOf } from "./files.mjs";
import { machinesIn, minionOn } from "./look.mjs";

const namesOf = (machines) => machines.map(({ name }) => name);
const edited = (machines, name, settings) => machines.map((one) => (one.name === name ? { ...one, settings } : one));
const without = (machines, name) =>
  machines.flatMap((one) => (one.name === name ? [] : { ...one, requires: one.requires.filter((r) => r !== name) }));
const extra = (name, traits) => ({ name, requires: [], givenKey: true, ...traits });
const machineOf = ({ now }, name) => machinesIn(now, name)[0];

/** One fault, at one of the command's first steps, at a launch, or as the master's keys change. */
function faultFor({ roll, world, target }, more = {}) {
  const { name: machine, host } = target;
  const onHost = world.scenario.cloud === "sandbox" ? {} : { "ssh-dropped": 2 };
  const onCloud = world.scenario.cloud === "sandbox" || host || !more.cloud ? {} : { "cloud-lost": 2 };
  const kind = roll.weighted({ sigkill: 8, sigint: 2, "master-away": 1, "disk-full": 1, ...onHost, ...onCloud });
  if (kind === "cloud-lost")
    return { kind, on: roll.pick(["launch", "removal"]), skip: 0, times: roll.pick([1, 1000]), after: true };
  const moment = more.keys && roll.chance(0.4) ? { keyChange: true } : { nth: roll.below(more.steps ?? 4) };
  return { kind, at: { machine, ...moment, delay: roll.chance(0.5) ? roll.below(400) : 0 } };
}

/** Runs the command under a fault, as often as not, and then with none. */
async function resumed(story, command, step, more) {
  if (story.roll.chance(0.5)) await story.run(command, { ...step, faults: [faultFor(story, more)] });
  await story.run(command, { ...step, succeeds: true });
}

/** Gives the machine a `ttl` that has run out. */
async function expire({ run, machines }, names) {
  const short = machines.map((one) =>
    names.includes(one.name) ? { ...one, settings: { ...one.settings, ttl: "1s" } } : one,
  );
  await run("create", { settings: { machines: short }, meant: names, succeeds: true });
  await pause(2000);
}

async function twoProjects({ world, roll, run, checker, target }) {
  const { name, host } = target;
  const elsewhere = !host && roll.chance(0.5) ? await world.cloud.elsewhere?.() : undefined;
  const provider = host || elsewhere ? {} : (await world.openOtherAccount()).provider;
  const profile = elsewhere ?? world.otherCloud?.profile;
  const ssh_host = host && (await world.addHost("staging")).address;
  await checker.look("staging");
  // With the first project's minion id, the second must be refused, and must cost the first nothing.
  const id = roll.chance(0.65) ? "staging" : name;
  const own = { minion: { ...world.master.settings.minion, id }, ...(host && { ssh_host }) };
  const machines = [{ ...target, requires: [], extras: false, givenKey: false, settings: own }];
  const step = { settings: { project: "staging", provider, profile, machines }, meant: host ? ["staging"] : [] };
  if (roll.chance(0.6)) {
    const made = await run("create", { ...step, hard: roll.chance(0.3) });
    if (made?.ok && id === name) checker.fail(1, "exit 0 in a second project, with the first one's minion");
    if (made?.ok && !(await world.master.answersPing(id, 30_000))) checker.fail(1, `exit 0, but ${id} does not answer`);
  }
  await run("destroy", { ...step, ...(roll.chance(0.5) && { map: undefined, names: [name] }) });
}

async function wrongCredentials(story) {
  const { world, roll, run, checker, target } = story;
  const { provider, profile } = await world.openOtherAccount();
  await checker.look("stranger");
  const command = roll.weighted({ destroy: 3, create: 2, replace: 1 });
  const names = [target.name];
  const ran = await run(command, { settings: { provider, profile }, names });
  if (ran?.ok) checker.fail(1, `exit 0 from ${command}, with another account's credentials`);
  if (roll.chance(0.3)) await run("destroy", { names, meant: names, gone: names, succeeds: true });
}

async function rotatedCredentials({ world, roll, run, target }) {
  const provider = await world.cloud.rotated();
  const [settings, names] = [{ provider }, [target.name]];
  if (roll.chance(0.5)) await run("create", { settings, live: names, succeeds: true });
  else await run("destroy", { settings, names, meant: names, gone: names, succeeds: true });
}

/** The profile now describes the next host, or another location. The record still says where this machine is. */
async function editedProfile(story) {
  const { world, roll, run, checker, machines, target } = story;
  const { name, host } = target;
  const next = host ? { ssh_host: (await world.addHost("next", "next")).address } : await world.cloud.elsewhere();
  await checker.look("stranger");
  const settings = { machines: edited(machines, name, next) };
  if (roll.chance(0.4)) await run(roll.pick(["create", "verify"]), { settings, live: [name] });
  await resumed(story, "destroy", { settings, names: [name], meant: [name], gone: [name] }, { cloud: true });
}

async function copiedTags(story) {
  const { world, roll, run, checker, target } = story;
  const { name } = target;
  const command = roll.pick(["hard", "reap", "destroy", "destroy the copy"]);
  if (command === "reap") await expire(story, [name]);
  const isNamesake = command !== "destroy the copy" && roll.chance(0.5);
  await world.cloud.copy(machineOf(checker, name).id, isNamesake ? name : "copy");
  await checker.look("stranger");
  if (command === "hard") await run("create", { hard: true, live: [name] });
  if (command === "reap") await run("reap", { meant: [name], gone: [name] });
  if (command === "destroy")
    await run("destroy", { names: [name], meant: [name], gone: [name], succeeds: !isNamesake });
  if (command === "destroy the copy") await run("destroy", { map: undefined, names: ["copy"], meant: ["stranger"] });
}

async function listingMisses({ world, roll, run, checker, target }) {
  const [names, { id }] = [[target.name], machineOf(checker, target.name)];
  const step = { during: (isOn) => world.cloud.hide(id, isOn), succeeds: true };
  if (roll.chance(0.6)) await run("create", { ...step, hard: roll.chance(0.3), live: names });
  else await run("destroy", { ...step, names, meant: names, gone: names });
}

/** Someone's own machine is adopted. Whatever then fails, only a `-d` of a finished adoption may destroy it. */
async function adoption(story) {
  const { world, roll, run, checker, machines } = story;
  const { id, settings } = await world.cloud.adoptable("adopted");
  await checker.look("adopted");
  const all = [...machines, extra("adopted", { settings: { ...settings, ttl: "1s" } })];
  const step = { settings: { machines: all }, names: ["adopted"], meant: ["adopted"] };
  const fails = roll.chance(0.5);
  const undoFails = {
    kind: "cloud-failed",
    on: "change",
    skip: 0,
    times: 1000,
    status: 403,
    at: { machine: "adopted", type: "step-failed" },
  };
  const faults = [
    { kind: "script-fails", machine: "adopted" },
    roll.pick([undoFails, { kind: "sigkill", at: undoFails.at }]),
  ];
  await run("create", fails ? { ...step, faults } : { ...step, live: ["adopted"], succeeds: true });
  const command = roll.pick(["hard", "reap", ...(fails ? ["destroy", "destroy"] : [])]);
  if (command === "hard") await run("create", { hard: true, meant: step.meant });
  if (command === "reap") await pause(2000);
  if (command === "reap") await run("reap", { settings: step.settings, meant: step.meant });
  if (command === "destroy") await run("destroy", step);
  if (!checker.now.has(`machine ${id}`)) checker.fail(4, `the adopted machine ${id} was destroyed by ${command}`);
}

async function hard(story) {
  const { roll, run, machines, target } = story;
  const fails = roll.chance(0.35);
  const added = fails || machines.length === 1 ? [extra("n1")] : [];
  const settings = { machines: [...without(machines, target.name), ...added] };
  // Nothing is pruned unless all that the map names works.
  if (fails) await run("create", { settings, hard: true, faults: [{ kind: "script-fails", machine: "n1" }] });
  const step = { settings, hard: true, meant: [target.name], gone: [target.name], live: namesOf(settings.machines) };
  if (!fails) await resumed(story, "create", step, { cloud: true, steps: 16 });
}

async function reap(story) {
  const { roll, run, machines, target } = story;
  const { name } = target;
  await expire(story, [name]);
  if (roll.chance(0.55)) return resumed(story, "reap", { meant: [name], gone: [name] }, { cloud: true });
  const settings = { machines: edited(machines, name, roll.pick([{ ttl: "9d" }, {}])) };
  await run("create", { settings, meant: [name], succeeds: true });
  await run("reap", { settings, succeeds: true, live: [name] });
}

/** Runs the command under a fault, and then with none. Gives whether it exited 0 in the end. */
async function underFault(story, command, step, fault) {
  const { run, checker, target } = story;
  const [names, { keepsWorking, ...rest }] = [[target.name], step];
  const common = { ...rest, names, meant: names, live: names };
  const first = await run(command, { ...common, faults: [fault] });
  if (keepsWorking && first && !first.ok && !first.killed && first.leftBehind.length === 0)
    await checker.demandLive(target.name, "the failure listed nothing as left behind");
  return Boolean(first?.ok || (await run(command, { ...common, succeeds: true }))?.ok);
}

async function upgrade(story) {
  const { roll, checker, machines, target } = story;
  const { name } = target;
  const before = minionOn(machineOf(checker, name));
  const script = {
    kind: roll.pick(["script-fails", "script-fails-late", "script-lies", "minion-dies"]),
    machine: name,
  };
  const settings = { machines: edited(machines, name, { salt_version: "3006.5" }) };
  if (!(await underFault(story, "upgrade", { settings }, roll.chance(0.25) ? script : faultFor(story)))) return;
  const machine = machineOf(checker, name);
  const { pid } = minionOn(machine) ?? {};
  const runsNew = textOf(join(machine.root, `proc/${pid}/environ`)).includes("SALTERN_STAND_IN_VERSION=3006.5");
  if (pid === before.pid || !runsNew) checker.fail(1, `exit 0, but the minion of ${name} does not run the new Salt`);
}

async function rotateKey(story) {
  const { world, checker, target } = story;
  const old = createPublicKey(world.master.keys()[target.name]);
  if (!(await underFault(story, "rotateKey", { keepsWorking: true }, faultFor(story, { keys: true })))) return;
  if (old.equals(createPublicKey(world.master.keys()[target.name])))
    checker.fail(1, "exit 0, but the old key is accepted");
}

async function replace(story) {
  const { roll, checker, target } = story;
  const { name } = target;
  const { id } = machineOf(checker, name);
  const data = [...checker.now].filter(([, { owner, isData }]) => owner === name && isData).map(([key]) => key);
  const script = { kind: roll.pick(["script-fails", "script-lies"]), machine: name };
  const fault = roll.chance(0.2) ? script : faultFor(story, { cloud: true, keys: true, steps: 20 });
  if (!(await underFault(story, "replace", {}, fault))) return;
  if (checker.now.has(`machine ${id}`)) checker.fail(1, `exit 0, but the old machine ${id} is still there`);
  for (const key of data) if (!checker.now.has(key)) checker.fail(4, `the data ${key} was deleted`);
}

/** How often each is played, the odds that its target is an existing host, and what it needs of a cloud. */
export const STORIES = {
  "two-projects": { play: twoProjects, weight: 5, hosts: 0.3 },
  "wrong-credentials": { play: wrongCredentials, weight: 3 },
  "rotated-credentials": { play: rotatedCredentials, weight: 1, needs: "rotated" },
  "edited-profile": { play: editedProfile, weight: 3, hosts: 0.6, needs: "elsewhere" },
  "copied-tags": { play: copiedTags, weight: 3, needs: "copy" },
  "listing-misses": { play: listingMisses, weight: 2, needs: "hide" },
  adoption: { play: adoption, weight: 2, needs: "adoptable", cloud: "ec2" },
  hard: { play: hard, weight: 2 },
  reap: { play: reap, weight: 2 },
  upgrade: { play: upgrade, weight: 3, hosts: 0.5 },
  "rotate-key": { play: rotateKey, weight: 4, hosts: 0.5, newKeys: true },
  replace: { play: replace, weight: 4, newKeys: true },
};
