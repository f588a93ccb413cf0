// A comparison is `{work, ours, against, theirs, unit, must, aim, note, chart}`. `ours` and `theirs` are samples, in
// seconds unless `unit` says otherwise. `must` and `aim` bound the ratio of their medians, or `ours` if it stands alone.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { cpus, totalmem } from "node:os";
import { join } from "node:path";
import { CHECKOUT } from "../test/lab/servers.mjs";
import { chartOf } from "./chart.mjs";
import { amount, median } from "./measure.mjs";
import { PEERS } from "./tools.mjs";

const PAGE = join(CHECKOUT, "docs/speed.md");
const FIGURES = /(?<=<!-- figures -->\n)[\s\S]*(?=<!-- end of figures -->)/;

const scoreOf = ({ ours, theirs }) => median(ours) / (theirs ? median(theirs) : 1);

export const isMet = (comparison) => scoreOf(comparison) <= (comparison.must ?? Infinity);

function spread(samples, unit) {
  if (samples.length === 1) return amount(samples[0], unit);
  const [least, most] = [Math.min(...samples), Math.max(...samples)].map((value) => amount(value, unit));
  return `${amount(median(samples), unit)} (${least.split(" ")[0]}–${most.split(" ")[0]}, ${samples.length} runs)`;
}

const ratioText = (ratio) => `${Number(ratio.toFixed(2))}x`;

function lineOf(comparison) {
  const { work, ours, against, theirs, unit, must, aim, note } = comparison;
  const bound = (limit) => {
    if (limit === undefined) return "";
    return `${theirs ? ratioText(limit) : amount(limit, unit)}: ${scoreOf(comparison) <= limit ? "met" : "**missed**"}`;
  };
  const other = theirs ? [`${against}: ${spread(theirs, unit)}`, ratioText(scoreOf(comparison))] : ["", ""];
  return [note ? `${work} (${note})` : work, spread(ours, unit), ...other, bound(must), bound(aim)];
}

function setUpOf(salt) {
  const machine = `${cpus().length} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
  const tofu = PEERS.opentofu.program;
  const programs = [
    `Node ${process.version}`,
    existsSync(tofu) && execFileSync(tofu, ["version"], { encoding: "utf8", stdio: "pipe" }).match(/OpenTofu v\S+/)[0],
    !salt.lack && `Salt ${salt.version}`,
    !salt.lack && `salt-bootstrap ${/^__ScriptVersion="(.*)"/m.exec(readFileSync(salt.bootstrap, "utf8"))?.[1]}`,
  ];
  return `${machine}; ${programs.filter(Boolean).join(", ")}.`;
}

/** A row is `{name, comparisons}`, or `{name, why}` if it was not measured. */
export function reportOf(rows, salt) {
  const heads = ["Work", "saltern", "Against", "Ratio", "Must reach", "Aim"];
  const lines = [heads, heads.map(() => "---"), ...rows.flatMap(({ comparisons = [] }) => comparisons.map(lineOf))];
  const table = lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n");
  const absent = rows.filter(({ why }) => why).map(({ name, why }) => `The row \`${name}\` was not measured: ${why}.`);
  return `${[setUpOf(salt), table, ...absent].join("\n\n")}\n`;
}

/** Replaces the figures of docs/speed.md, and its chart. */
export function writePage(rows, salt) {
  const page = readFileSync(PAGE, "utf8");
  if (!FIGURES.test(page)) throw new Error(`${PAGE} has lost the comments that mark its figures.`);
  const figures = `![saltern against other ways to do the same work, as in the table](speed.svg)\n\n${reportOf(rows, salt)}`;
  writeFileSync(
    PAGE,
    page.replace(FIGURES, () => figures),
  );
  const charted = rows.flatMap(({ comparisons = [] }) => comparisons.filter(({ chart }) => chart));
  writeFileSync(join(CHECKOUT, "docs/speed.svg"), chartOf(charted));
}
