// The summary of `npm run test:real`. A run is `{version, tests}`, with the tests as vitest's JSON report has them.

const table = (heads, rows) =>
  [heads, heads.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
const ran = ({ status }) => status === "passed" || status === "failed";
const failed = ({ status }) => status === "failed";
const distinct = (values) => [...new Set(values)].filter(Boolean);

function verdict(tests, word) {
  if (!tests.some(ran)) return "not run";
  return tests.some(failed) ? "FAILED" : word;
}

export function pairsTable(runs, minions) {
  const cell = (tests) => verdict(tests, tests.some(({ meta }) => meta.refused) ? "refused" : "verified");
  const row = ({ version, tests }) => [
    version,
    ...minions.map((minion) => cell(tests.filter(({ meta }) => meta.minion === minion))),
  ];
  return table(["Master", ...minions.map((minion) => `Minion ${minion}`)], runs.map(row));
}

export function stagesTable(runs) {
  const all = runs.flatMap(({ tests }) => tests.map(({ meta }) => meta));
  const [stages, accesses] = [distinct(all.map(({ stage }) => stage)), distinct(all.map(({ access }) => access))];
  const rows = runs.flatMap(({ version, tests }) =>
    accesses.map((access) => {
      const of = (stage) => tests.filter(({ meta }) => meta.access === access && meta.stage === stage);
      return [version, access, ...stages.map((stage) => verdict(of(stage), "passed"))];
    }),
  );
  return table(["Salt", "Access", ...stages], rows);
}

export function filesTable(runs) {
  const rows = runs.flatMap(({ version = "none", tests }) =>
    distinct(tests.map(({ file }) => file)).map((name) => {
      const own = tests.filter(({ file }) => file === name);
      const [done, bad] = [own.filter(ran).length, own.filter(failed).length];
      return [version, name, done - bad, bad, own.length - done];
    }),
  );
  return table(["Salt", "File", "Passed", "Failed", "Skipped"], rows);
}
