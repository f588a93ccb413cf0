// `npm run test:cloud -- --config DIR --profile NAME [--ttl 1h] [--yes]`: the driver contract and one verified create,
// against the account that the profile names. docs/drivers/real-clouds.md has the details.
import { randomBytes } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { parseArgs } from "node:util";
import { ConfigError, mask, messageOf, ONE_OF_A_NAME, VERSION } from "../../dist/driver-kit.js";
import { openSaltern } from "../../dist/index.js";
import { DriverBench, driverContract, subjectFromProfile } from "../../dist/testing.js";

const USAGE = "Usage: npm run test:cloud -- --config DIR --profile NAME [--ttl 1h] [--yes]";

const say = (line) => console.log(mask(line));
const usageError = (message, fix = USAGE) => new ConfigError({ code: "bad-argument", message, fix });
const causeOf = (error) =>
  error instanceof AggregateError
    ? error.errors.map(causeOf).join("\n")
    : `${messageOf(error)} ${error.fix ?? ""}`.trim();

function readFlags() {
  const text = { type: "string" };
  const options = {
    config: text,
    profile: text,
    ttl: { ...text, default: "1h" },
    yes: { type: "boolean", short: "y" },
  };
  let flags;
  try {
    flags = parseArgs({ options }).values;
  } catch (error) {
    throw usageError(`${messageOf(error)}.`);
  }
  if (!flags.config || !flags.profile) throw usageError("--config and --profile are both needed.");
  const [, amount, unit] = /^([1-9]\d*)([mh])$/.exec(flags.ttl) ?? [];
  if (!unit) throw usageError(`--ttl ${flags.ttl} is not a number of minutes or hours.`, "Write it like 45m or 2h.");
  // npm runs scripts in the package's folder, and says where it was called from.
  const configDir = resolve(process.env.INIT_CWD ?? "", flags.config);
  return { ...flags, configDir, ttlSeconds: amount * (unit === "h" ? 3600 : 60) };
}

/** Changes nothing. Refuses a profile that would have the run use or destroy something that exists. */
async function inspect(bench, name, profile) {
  const { driver, signal } = bench;
  const spec = await bench.spec(name);
  const adopted = driver.adopts?.(spec);
  const obstacle = adopted ? `it adopts ${adopted}` : driver.blocksSuccessor?.(spec);
  if (obstacle && obstacle !== ONE_OF_A_NAME) {
    const message = `Profile "${profile}" cannot make throw-away machines side by side: ${obstacle}.`;
    throw usageError(message, "Write a profile for this test that names nothing which exists.");
  }
  const problems = (await driver.check(spec, signal)).filter(({ code }) => code !== "ignored-key");
  if (problems.length > 0) throw new ConfigError(problems);
  return [`account ${await bench.account()}`, driver.locationOf?.(spec.settings)].filter(Boolean).join(", ");
}

async function agreed() {
  process.stdout.write("Go ahead? [y/N] ");
  const lines = createInterface({ input: process.stdin });
  const { value: answer = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  console.log();
  return /^y(es)?$/i.test(answer.trim());
}

/** Throws all that went wrong in a result of the library's. */
function demand({ ok, errors, machines }) {
  const faults = machines.flatMap(({ error, leftBehind }) => [
    error ?? [],
    leftBehind.map((thing) => `Left behind: ${thing}`),
  ]);
  if (!ok) throw new Error([...errors, ...faults.flat(2)].join("\n"));
}

/** The cases that go through all of saltern, with the user's own master, scripts and state. */
function wholeMachineCases(saltern, { profile }, name, signal) {
  let made = false;
  async function create() {
    const result = await saltern.create({ profile, names: [name], onError: "destroy", signal });
    made = result.ok;
    demand(result);
    const { verified } = result.output[name];
    if (!verified || verified === "none")
      throw new Error("The profile turns off `deploy` or `verify`, so nothing was proved.");
    return `verified: ${verified}`;
  }
  async function destroy() {
    if (!made) return "skipped";
    const result = await saltern.destroy({ profile, names: [name] });
    demand(result);
    const { kept = [] } = Object.values(result.output).flatMap(Object.values)[0][name];
    if (kept.length > 0) throw new Error(`As the profile asks, these stay. Delete them yourself:\n${kept.join("\n")}`);
  }
  return [
    { name: "a machine is created, and its minion is verified", run: create },
    { name: "it is destroyed, with its key", run: destroy, always: true },
  ];
}

/** Prints a line for each case, and gives how many did not pass. After an interrupt only the clearing up is run. */
async function runCases(cases, signal) {
  let failed = 0;
  for (const { name, run, always } of cases) {
    const started = performance.now();
    const attempt = signal.aborted && !always ? Promise.resolve("skipped") : run();
    const { note, error } = await attempt.then(
      (note) => ({ note }),
      (error) => ({ error }),
    );
    const verdict = error ? "FAILED " : note === "skipped" ? "skipped" : "ok     ";
    const time = `${Math.round((performance.now() - started) / 1000)} s`;
    say(`${verdict} ${name} (${note && note !== "skipped" ? `${note}, ` : ""}${time})`);
    if (error) say(causeOf(error).replace(/^/gm, "        "));
    if (error) failed++;
  }
  return failed;
}

async function tryCloud(flags, stateDir, opened) {
  const { configDir, profile, ttl, ttlSeconds } = flags;
  const { definition, settings } = await subjectFromProfile({ configDir, profile });
  // A machine that cannot be destroyed would outlive its ttl too.
  const overrides = { ttl, ...(settings.termination_protection && { termination_protection: false }) };
  const namePrefix = `saltern-test-${randomBytes(3).toString("hex")}-`;
  const subject = { definition, settings: { ...settings, ...overrides }, namePrefix, ttlSeconds };
  const bench = await DriverBench.open({ ...subject, stateDir });
  const saltern = await openSaltern({ configDir, overrides });
  opened.push(bench, saltern);
  const name = `${namePrefix}minion`;
  const place = await inspect(bench, name, profile);
  const reap = `saltern -c ${configDir} reap`;

  say(`saltern ${VERSION}, Node ${process.versions.node}, driver ${definition.name}, profile ${profile}, ${place}.`);
  say(
    `This makes and destroys about a dozen machines named ${namePrefix}*, at most two at a time. They may cost money.`,
  );
  say(`The last is deployed as the profile says, and joins its master. Each has a ttl of ${ttl}, for: ${reap}`);
  if (!flags.yes && !(await agreed())) throw new Error("Nothing was made. Answer y, or give --yes.");

  const interrupt = new AbortController();
  for (const event of ["SIGINT", "SIGTERM"]) {
    process.on(event, () => {
      say(`Stopping once this case has cleared up after itself. If you cannot wait, kill it, and later run: ${reap}`);
      interrupt.abort(new Error("Interrupted."));
    });
  }
  async function nothingIsLeft() {
    const left = (await bench.live()).filter((machine) => machine.name.startsWith(namePrefix));
    if (left.length > 0)
      throw new Error(
        `${left.map(({ name, id }) => `${name} (${id})`).join(", ")}. Destroy with -d, or later: ${reap}`,
      );
  }
  const cases = [
    ...driverContract(subject),
    ...wholeMachineCases(saltern, flags, name, interrupt.signal),
    { name: "no machine of this run is left", run: nothingIsLeft, always: true },
  ];
  const failed = await runCases(cases, interrupt.signal);
  say(failed > 0 ? `${failed} of ${cases.length} failed.` : "Nothing failed.");
  if (interrupt.signal.aborted) say("Interrupted.");
  return failed > 0 || interrupt.signal.aborted ? 1 : 0;
}

const stateDir = await mkdtemp(join(tmpdir(), "saltern-test-"));
const opened = [];
try {
  process.exitCode = await tryCloud(readFlags(), stateDir, opened);
} catch (error) {
  console.error(mask(causeOf(error)));
  process.exitCode = error instanceof ConfigError ? 64 : 1;
} finally {
  for (const thing of opened) await thing.close();
  await rm(stateDir, { recursive: true, force: true });
}
