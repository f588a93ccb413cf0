import { mkdtemp, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { SalternError } from "../common/errors.js";
import type { Outcome } from "../common/events.js";
import type { PlanEntry, Result, Saltern } from "../fleet/api.js";
import { statusText } from "../output/status.js";
import { planText } from "../output/summary.js";
import { type Command, type Context, refuseWords } from "./command.js";

const FILES = {
  "cloud.providers": "demo:\n  driver: sandbox\n",
  "cloud.profiles": "web:\n  provider: demo\n\nbroken:\n  provider: demo\n  script: installs-nothing\n",
  "installs-nothing.sh": '#!/bin/sh\necho "All done!"\nexit 0\n',
  "fleet.map": "web:\n  - db\n  - cache\n  - app:\n      requires: [db]\n",
  cloud: "deploy_scripts_search_path: [.]\n",
};

const EDITED_MAP = FILES["fleet.map"].replace("- db", "- db:\n      grains: {role: database}");

/** These would point the demo at the user's own configuration or records. */
const OUTSIDE_SETTINGS = /^(SALT_\w*CONFIG\w*|SALTERN_STATE_DIR)$/;

function expectThat(holds: boolean, promise: string): void {
  if (!holds) throw new SalternError("demo-failed", `The demo expected ${promise}, and that did not happen.`);
}

function allEnded(result: Result, outcome: Outcome, count: number): boolean {
  const asExpected = result.machines.filter(
    (machine) => machine.outcome === outcome && machine.leftBehind.length === 0,
  );
  return asExpected.length === count && result.machines.length === count;
}

function answeredPing({ output }: Result): boolean {
  return Object.values(output).every((machine) => (machine as { verified?: string }).verified === "ping");
}

async function machineNames(saltern: Saltern): Promise<string[]> {
  const { ok, output } = await saltern.query();
  expectThat(ok, "the sandbox to list its machines");
  return Object.keys((output.demo as { sandbox: object } | undefined)?.sandbox ?? {});
}

async function tour(saltern: Saltern, folder: string, { signal, narrate, summarize }: Context): Promise<void> {
  const scene = async (title: string, command: string, run: () => Promise<Result>): Promise<Result> => {
    narrate(`\n${title}\n$ saltern ${command}`);
    const result = await run();
    summarize(result);
    signal.throwIfAborted();
    return result;
  };

  const one = await scene("1. Create a machine, and prove that its minion answers.", "-p web web1", () =>
    saltern.create({ profile: "web", names: ["web1"], signal }),
  );
  expectThat(one.ok && allEnded(one, "created", 1) && answeredPing(one), "web1 to answer its master");

  const broken = await scene("2. This script exits 0 and installs nothing. It should fail.", "-p broken web2", () =>
    saltern.create({ profile: "broken", names: ["web2"], signal }),
  );
  const caught = !broken.ok && allEnded(broken, "rolled-back", 1) && broken.machines[0]?.failedStep === "verify";
  expectThat(caught && !(await machineNames(saltern)).includes("web2"), "web2 to fail verification and be removed");

  const map = await scene("3. Apply a map in parallel. app requires db, so it waits.", "-m fleet.map -Py", () =>
    saltern.create({ map: join(folder, "fleet.map"), signal }),
  );
  expectThat(map.ok && allEnded(map, "created", 3) && answeredPing(map), "the map's machines to answer their master");

  await writeFile(join(folder, "fleet.map"), EDITED_MAP);
  const confirm = async (plan: PlanEntry[]): Promise<boolean> => {
    narrate(planText(plan));
    return true;
  };
  const edit = await scene("4. Give db a grain in the map, and apply it again.", "-m fleet.map -Py", () =>
    saltern.create({ map: join(folder, "fleet.map"), confirm, signal }),
  );
  const outcomes = edit.machines.map(({ outcome }) => outcome).join();
  expectThat(edit.ok && outcomes === "updated,unchanged,unchanged", "only db to be updated");

  narrate("\n5. See the fleet.\n$ saltern status");
  const status = await saltern.status({ signal });
  narrate(statusText(status));
  expectThat(status.ok && status.machines.every(({ answers }) => answers === true), "every minion to answer");
}

/** Takes no signal: it is also what follows an interrupt. */
async function destroyAll(saltern: Saltern, { narrate, summarize }: Context): Promise<void> {
  const names = await machineNames(saltern);
  if (names.length === 0) return;
  narrate(`\nLast, destroy the machines and remove their keys.\n$ saltern -dPy ${names.join(" ")}`);
  const result = await saltern.destroy({ names });
  summarize(result);
  expectThat(result.ok && (await machineNames(saltern)).length === 0, "every machine to be destroyed");
}

export const demo: Command = async (context) => {
  refuseWords(context.words, "demo");
  for (const name of Object.keys(process.env)) if (OUTSIDE_SETTINGS.test(name)) delete process.env[name];
  const folder = await realpath(await mkdtemp(join(tmpdir(), "saltern-")));
  let saltern: Saltern | undefined;
  try {
    const files = { ...FILES, cloud: `${FILES.cloud}state_dir: ${JSON.stringify(folder)}\n` };
    await Promise.all(Object.entries(files).map(([name, text]) => writeFile(join(folder, name), text)));
    context.narrate(
      `The demo's machines are folders and processes on this computer. Its configuration is in ${folder}.`,
    );
    saltern = await context.open({ configDir: folder, overrides: { parallel: true } });
    await tour(saltern, folder, context);
  } finally {
    // If this fails the folder stays, since its records are the way to whatever still runs.
    if (saltern) await destroyAll(saltern, context);
    await context.close();
    await rm(folder, { recursive: true, force: true });
  }
  context.narrate("");
  await context.printText(
    "The demo passed: 4 minions verified, 1 broken script caught, 1 edit applied, and nothing left behind.",
  );
};
