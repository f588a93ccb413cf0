// A seed becomes a scenario: plain data that says what exists, what is asked for, and what goes wrong when.
import { CLOUDS } from "./clouds.mjs";
import { dice } from "./dice.mjs";
import { STORIES } from "./later.mjs";
import { SCRIPT_FAULTS } from "./script.mjs";

const HOST_STEPS = ["connect", "preseed", "upload", "bootstrap", "bootstrap", "verify", "verify"];

function machinesOf({ chance, pick, weighted }, cloud, goal) {
  const names = Array.from({ length: Number(weighted({ 1: 66, 2: 26, 3: 7, 5: 1 })) }, (_, n) => `m${n + 1}`);
  return names.map((name, index) => {
    const host = cloud !== "sandbox" && chance(0.3);
    const obstacles = host
      ? ["own-minion", "own-minion", "other-minion", "other-minion", "key"]
      : ["key", "key", "namesake"];
    const obstacle =
      goal === "create" && cloud !== "sandbox" && chance(host ? 0.45 : 0.1) ? pick(obstacles) : undefined;
    const requires = names.slice(0, index).filter(() => chance(0.3));
    return { name, host, obstacle, requires, extras: chance(0.4), followUp: chance(0.2), givenKey: chance(0.7) };
  });
}

/** A moment in a run. With no `delay`, a run of the library stands still there until the fault is in place. */
function momentOf({ chance, pick, below }, { goal, machines }, steps = HOST_STEPS) {
  const { name: machine, host } = pick(machines);
  const delay = chance(0.45) ? below(400) : 0;
  if (goal === "destroy")
    return { machine, type: pick(["step-started", "step-finished"]), step: pick(["destroy", "remove-key"]), delay };
  if (!host && steps === HOST_STEPS && chance(0.3))
    return chance(0.4) ? { launch: true } : { machine, type: "step-started", step: pick(["record", "create"]), delay };
  return { machine, type: chance(0.7) ? "step-started" : "step-finished", step: pick(steps), delay };
}

function cloudFault({ pick, chance, below, weighted }, { goal }, kind) {
  const on = goal === "destroy" ? pick(["removal", "any"]) : weighted({ launch: 4, change: 3, any: 3 });
  // A throttled call is tried for an hour, so that fault has to pass.
  const lasting = (kind === "cloud-lost" || kind === "cloud-failed") && chance(0.2);
  const fault = { kind, on, skip: { change: below(4), any: below(16) }[on] ?? 0, times: lasting ? 1000 : 1 + below(2) };
  if (kind === "cloud-failed") return { ...fault, status: pick([500, 500, 403]), after: chance(0.5) };
  return { ...fault, after: chance(0.7), ms: chance(0.04) ? 10_500 : 100 + below(400) };
}

const KINDS = {
  ...{ "cloud-lost": 5, "cloud-late": 3, "cloud-throttled": 2, "cloud-failed": 4, "cloud-lagging": 2 },
  ...{ script: 14, "ssh-dropped": 4, "ssh-down": 2, "master-away": 4, "disk-full": 4, "undo-fails": 6 },
  ...{ sigint: 6, sigkill: 7, "second-run": 5 },
};

function faultsOf(roll, scenario) {
  const { pick, chance, below, weighted } = roll;
  const { cloud, goal, machines } = scenario;
  const kind = weighted(KINDS);
  const { name: machine, followUp } = pick(machines);
  const noApi = cloud === "sandbox" || machines.every(({ host }) => host);
  const unfit = noApi && kind.startsWith("cloud-");
  if (unfit || (cloud === "sandbox" && kind.startsWith("ssh-")) || (goal === "destroy" && /script|undo/.test(kind)))
    return faultsOf(roll, scenario);
  if (kind === "cloud-lagging") return [{ kind, ms: 100 + below(300) }];
  if (kind.startsWith("cloud-")) return [cloudFault(roll, scenario, kind)];
  if (kind === "script") return [{ kind: followUp && chance(0.5) ? "follow-up-fails" : pick(SCRIPT_FAULTS), machine }];
  if (kind.startsWith("ssh-")) return [{ kind, at: momentOf(roll, scenario, [...HOST_STEPS]) }];
  if (kind === "second-run")
    return [{ kind, via: chance(0.2) ? "cli" : "library", at: chance(0.6) ? undefined : momentOf(roll, scenario) }];
  if (kind !== "undo-fails")
    return [{ kind, at: momentOf(roll, scenario), ms: chance(0.4) ? 200 + below(1500) : undefined }];
  const ways = ["keys-locked", "disk-full", "sigkill", "sigint", ...(cloud === "sandbox" ? [] : ["ssh-down"])];
  const at = {
    machine,
    type: pick(["step-failed", "step-failed", "step-undone"]),
    delay: chance(0.3) ? below(100) : 0,
  };
  const refusal = { kind: "cloud-failed", on: "removal", skip: 0, times: 1000, status: pick([403, 500]), at };
  const way = !noApi && chance(0.35) ? refusal : { kind: pick(ways), at };
  return [
    { kind: pick(["script-fails", "script-fails-late", "script-lies"]), machine },
    { ...way, inUndo: true },
  ];
}

function roundOf(roll, scenario) {
  const { chance, weighted } = roll;
  const all = Array.from({ length: Number(weighted({ 1: 5, 2: 4, 3: 1 })) }, () => faultsOf(roll, scenario)).flat();
  const faults = all.filter(
    ({ kind }, index) => kind !== "second-run" || all.findIndex((one) => one.kind === kind) === index,
  );
  const has = (kind) => faults.some((fault) => fault.kind === kind);
  // Told to destroy what fails, one run may remove what the other has just reported as verified.
  const onError = weighted({ rollback: 6, keep: 2, destroy: has("second-run") ? 0 : 2 });
  return { via: chance(has("sigint") ? 0.6 : 0.2) ? "cli" : "library", onError, faults };
}

/** A fleet that is made without faults, and one of the stories of later.mjs. */
function storyScenario({ chance }, seed, story, cloud) {
  const { hosts = 0, newKeys } = STORIES[story];
  const traits = () => ({ requires: [], extras: chance(0.4), givenKey: true });
  const target = { name: "m1", ...traits(), host: chance(hosts), givenKey: !newKeys };
  const machines = [target, ...(chance(0.2) ? [{ name: "m2", ...traits(), host: chance(0.3) }] : [])];
  return {
    cloud,
    machines,
    store: chance(0.3) ? "etcd" : "files",
    parallel: true,
    rounds: [],
    story: { name: story, seed },
  };
}

/** Every third seed is on EC2. `only` may fix the `cloud` or the `story`. */
export function scenarioOf(seed, only = {}) {
  const roll = dice(seed);
  const { chance, weighted, pick } = roll;
  const shares = Object.fromEntries(CLOUDS.map((name) => [name, { ec2: 0, digitalocean: 6, sandbox: 1 }[name] ?? 2]));
  const drawn = weighted(shares);
  const cloud = only.cloud ?? (seed % 3 === 1 ? "ec2" : drawn);
  const stories = Object.entries(STORIES).filter(([, story]) => (story.cloud ?? cloud) === cloud);
  const story = weighted(Object.fromEntries(stories.map(([name, { weight }]) => [name, weight])));
  if ((chance(0.4) || only.story) && cloud !== "sandbox")
    return storyScenario(roll, seed, only.story ?? story, STORIES[only.story]?.cloud ?? cloud);
  const goal = chance(0.14) ? "destroy" : "create";
  const machines = machinesOf(roll, cloud, goal);
  const base = {
    cloud,
    goal,
    machines,
    store: chance(0.3) ? "etcd" : "files",
    parallel: chance(0.6),
    replaceKey: chance(0.5),
  };
  const early = machines.length > 1 && chance(0.25) ? [machines[0].name] : [];
  // What is to be destroyed is either whole, or whatever a create under faults has left.
  const halfMade = goal === "destroy" && chance(0.45);
  const rounds = Array.from({ length: chance(0.15) ? 2 : 1 }, (_, index) => {
    const own = halfMade && index === 0 ? "create" : goal;
    return { goal: own, ...roundOf(roll, { ...base, goal: own }) };
  });
  return {
    ...base,
    earlier: goal === "destroy" && !halfMade ? machines.map(({ name }) => name) : early,
    rounds,
    diesLater: goal === "create" && chance(0.12) ? pick(machines).name : undefined,
    rerunVia: chance(0.08) ? "cli" : "library",
  };
}
