// Draws comparisons as pairs of bars. Each pair has a scale of its own, which starts at zero.
import { amount, median } from "./measure.mjs";

const [WIDTH, LEFT, LONGEST, PAIR, LINE] = [720, 200, 430, 76, 20];
const COLOURS = { ours: "#0b7285", theirs: "#adb5bd", text: "#212529" };

const escaped = (text) => text.replaceAll("`", "").replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const label = (x, y, text, more = "") => `<text x="${x}" y="${y}"${more}>${escaped(text)}</text>`;

function pair({ work, ours, against, theirs, unit }, index) {
  const top = 26 + index * PAIR;
  const scale = LONGEST / Math.max(...ours, ...theirs);
  const bar = (name, samples, colour, y) => {
    const [least, middle, most] = [Math.min(...samples), median(samples), Math.max(...samples)].map((value) =>
      Math.round(value * scale),
    );
    return [
      label(LEFT - 8, y + 12, name, ' text-anchor="end"'),
      `<rect x="${LEFT}" y="${y}" width="${middle}" height="16" fill="${colour}"/>`,
      `<path d="M${LEFT + least} ${y + 8}H${LEFT + most}" stroke="${COLOURS.text}"/>`,
      label(LEFT + most + 8, y + 12, amount(median(samples), unit)),
    ];
  };
  return [
    label(16, top, work, ' font-weight="bold"'),
    ...bar("saltern", ours, COLOURS.ours, top + 8),
    ...bar(against, theirs, COLOURS.theirs, top + 8 + LINE),
  ];
}

export function chartOf(comparisons) {
  const height = 40 + comparisons.length * PAIR;
  const style = `font-family="sans-serif" font-size="13" fill="${COLOURS.text}"`;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" ${style}>`,
    "<title>The time that saltern and other tools take for the same work</title>",
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...comparisons.flatMap(pair),
    label(
      16,
      height - 14,
      "Bars are medians, and lines run from the fastest run to the slowest. Each pair has its own scale.",
    ),
    "</svg>\n",
  ].join("\n");
}
