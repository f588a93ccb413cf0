// A comparison is `{work, ours, against, theirs, unit, must, aim, note, chart}`. `ours` and `theirs` are samples, in
// seconds unless `unit` says otherwise. `must` and `aim` bound the ratio of their medians, or `ours` if it stands alone.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { cpus, totalmem } from "node:os";
import { join } from "node:path";
import { CHECKOUT } from "../test/lab/servers.mjs";
import { chartOf } from "./chart.mjs";
import { amount, median } from "./measure.mjs";

const FOLDER = join(CHECKOUT, ".tools/bench");

const scoreOf = ({ ours, theirs }) => median(ours) / (theirs ? median(theirs) : 1);

export const isMet = (comparison) => scoreOf(comparison) <= (comparison.must ?? Infinity);

function spread(samples, unit) {
  if (samples.length === 1) return amount(samples[0], unit);
  const [least, most] = [Math.min(...samples), Math.max(...samples)].map((value) => amount(value, unit));
  return `${amount(median(samples), unit)} (${least.split(" ")[0]}–${most.split(" ")[0]}, ${samples.length} runs)`;
}

const ratioText = (ratio) => (ratio < 0.2 ? `1/${Math.round(1 / ratio)}` : `${Number(ratio.toFixed(2))}x`);

function lineOf(comparison) {
  const { work, ours, against, theirs, unit, must, aim, note } = comparison;
  const bound = (limit) => {
    if (limit === undefined) return "";
    return `${theirs ? ratioText(limit) : amount(limit, unit)}: ${scoreOf(comparison) <= limit ? "met" : "**missed**"}`;
  };
  const other = theirs ? [`${against}: ${spread(theirs, unit)}`, ratioText(scoreOf(comparison))] : ["", ""];
  return [note ? `${work} (${note})` : work, spread(ours, unit), ...other, bound(must), bound(aim)];
}

export function tableOf(comparisons) {
  const heads = ["Work", "saltern", "Against", "Ratio", "Must reach", "Aim"];
  const lines = [heads, heads.map(() => "---"), ...comparisons.map(lineOf)].map((cells) => `| ${cells.join(" | ")} |`);
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  return `${cpus().length} cores of ${cpus()[0]?.model}, ${memory}, Node ${process.version}.\n\n${lines.join("\n")}\n`;
}

/** Saves a row's samples, and writes the table and the chart anew from the latest samples of all `rows`. */
export function keep(row, comparisons, rows) {
  const fileOf = (name) => join(FOLDER, `${name}.json`);
  mkdirSync(FOLDER, { recursive: true });
  writeFileSync(fileOf(row), JSON.stringify(comparisons));
  const all = rows
    .map(fileOf)
    .filter(existsSync)
    .flatMap((file) => JSON.parse(readFileSync(file, "utf8")));
  writeFileSync(join(FOLDER, "speed.md"), tableOf(all));
  writeFileSync(join(FOLDER, "speed.svg"), chartOf(all.filter(({ chart }) => chart)));
}
