// Plays one scenario: an earlier run, the rounds with faults, a rerun without, and any story, with a check after each.
import { join } from "node:path";
import { Checker } from "./checker.mjs";
import { dice } from "./dice.mjs";
import { Storm } from "./faults.mjs";
import { STORIES } from "./later.mjs";
import { LaterChecker } from "./later-checker.mjs";
import { machinesIn, minionOn } from "./look.mjs";
import { runCommand } from "./runs.mjs";
import { World } from "./world.mjs";

const HUNG_MS = 300_000;

async function endOf(run) {
  let hung = false;
  const timer = setTimeout(() => {
    hung = run.kill();
  }, HUNG_MS);
  const ending = await run.ended.finally(() => clearTimeout(timer));
  return hung ? { ...ending, crash: `it hung: ${ending.said.slice(-600)}` } : ending;
}

/** Gives how each of the round's runs ended. */
async function playRound(world, round, fired) {
  const { via = "library", goal, names, onError = "rollback", faults = [], settings, options: own } = round;
  const { shared, lane, scenario, temp } = world;
  const configDir = world.configure(faults, settings);
  const map = join(configDir, "map");
  const usual = goal === "create" ? { names, onError, replaceKey: scenario.replaceKey } : {};
  const options = { map, ...usual, ...own };
  const request = { configDir, temp, laneTemp: lane.temp, goal, options };
  const endings = [];
  function start(how, number) {
    const hear = (event) => storm.hear(event, number === 0);
    const run = how === "cli" ? runCommand(shared, request, hear) : lane.workers[number].run(request, hear);
    endings.push(endOf(run));
    return run;
  }
  const storm = new Storm(world, faults, fired, (how) => start(how, 1));
  const ways = [via, faults.find(({ kind }) => kind === "second-run")?.via];
  await Promise.all(ways.map((how, number) => how === "library" && lane.workers[number].ready()));
  await storm.begin(start(via, 0));
  await endings[0];
  await endings[1];
  await storm.end();
  return Promise.all(endings);
}

/** Gives whether there was a minion to signal. */
async function signalMinion(world, things, name, signal, isDue) {
  const [machine] = machinesIn(things, name).filter(({ root }) => root);
  const minion = machine && minionOn(machine);
  if (!minion || !isDue(minion)) return false;
  if (machine.proc) process.kill(minion.pid, signal);
  else await world.hostsOf(name)[0].must(`kill -s ${signal.slice(3)} ${minion.pid}`);
  return true;
}

async function playAll(world, checker, fired, tell) {
  const { goal = "create", machines, earlier = [], rounds, diesLater, rerunVia } = world.scenario;
  const all = machines.map(({ name }) => name);
  let things;
  async function play(label, round) {
    if (checker.violations.length > 0) return;
    world.lane.doing = label;
    const runs = await playRound(world, round, fired);
    world.lane.doing = `the check after ${label}`;
    for (const { said } of runs) tell(`--- ${label}\n${said}`);
    things = await checker.check({ runs, goal: round.goal, calm: !round.faults, names: round.names ?? all });
    for (const violation of checker.violations) violation.message = `${label}: ${violation.message}`;
    for (const name of all) await signalMinion(world, things, name, "SIGCONT", ({ frozen }) => frozen);
  }
  await checker.begin();
  if (earlier.length > 0) await play("the earlier run", { goal: "create", names: earlier });
  for (const [index, round] of rounds.entries()) await play(`round ${index + 1}`, { goal, ...round });
  const isVerified = () => checker.wasVerified(diesLater);
  if (diesLater && (await signalMinion(world, things, diesLater, "SIGKILL", isVerified)))
    fired.add("minion-dies-later");
  await play("the rerun", { goal, via: rerunVia });
}

async function playStory(world, violations, fired, tell) {
  const { machines, story } = world.scenario;
  const [target] = machines;
  const { needs } = STORIES[story.name];
  const name = !needs || target.host || world.cloud[needs] ? story.name : "wrong-credentials";
  const checker = new LaterChecker(world, violations);
  let count = 0;
  /** Gives how it ended, or nothing once a rule has been broken. */
  async function run(goal, { faults = [], settings, during, meant, gone, live, succeeds, ...options }) {
    if (violations.length > 0) return undefined;
    const label = `${name}, command ${++count} (${goal}${options.hard ? " --hard" : ""})`;
    world.lane.doing = label;
    await during?.(true);
    const [ended] = await playRound(world, { goal, faults, settings, options }, fired);
    await during?.(false);
    tell(`--- ${label} ${JSON.stringify({ options, faults })}\n${ended.said}`);
    await checker.check(ended, { meant, gone, live, succeeds, calm: faults.length === 0 });
    for (const violation of violations) violation.message = `${label}: ${violation.message}`;
    return ended;
  }
  fired.add(`story: ${name}`);
  await checker.look();
  await STORIES[name].play({ world, machines, target, roll: dice(`story ${story.seed}`), checker, run });
}

/** Gives the `violations`, and the set of faults that `fired`. `tell` is given all that the product says. */
export async function playScenario(shared, lane, scenario, tell) {
  const world = new World(shared, lane, scenario);
  const [checker, fired] = [new Checker(world), new Set()];
  try {
    lane.doing = "setting up";
    await world.open();
    await playAll(world, checker, fired, tell);
    if (scenario.story && checker.violations.length === 0) await playStory(world, checker.violations, fired, tell);
  } catch (error) {
    checker.violations.push({ rule: "harness", message: error.stack });
  } finally {
    lane.doing = "clearing up";
    await world.close();
  }
  return { violations: checker.violations, fired };
}
