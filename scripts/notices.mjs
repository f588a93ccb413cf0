import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

function describe(folder) {
  const { name, version, license, licenses, author } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const kind = license ?? licenses?.map(({ type }) => type).join(" or ");
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|copying|notice)/i.test(file));
  if (!kind && files.length === 0) throw new Error(`${name} is bundled, and states no licence.`);
  const texts = files.map((file) => readFileSync(join(folder, file), "utf8").trim());
  const credit = `Published under the licence ${kind}${author ? ` by ${author.name ?? author}` : ""}, with no licence file.`;
  return { title: `${name} ${version}${kind ? ` (${kind})` : ""}`, text: texts.join("\n\n") || credit };
}

/** The licences of the packages that have code in `outputs`, each text once. */
export function notices(outputs) {
  const folders = outputs
    .flatMap(([, { inputs }]) => Object.entries(inputs))
    .filter(([, { bytesInOutput }]) => bytesInOutput > 0)
    .flatMap(([path]) => /^(?:\(disabled\):)?(.*node_modules\/(?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []);
  const titles = new Map();
  for (const { title, text } of [...new Set(folders)].sort().map(describe)) {
    titles.set(text, new Set(titles.get(text)).add(title));
  }
  const sections = [...titles].map(([text, names]) => `${[...names].join("\n")}\n\n${text}\n`);
  return ["The code in this folder includes these packages.\n", ...sections].join(`\n${"=".repeat(80)}\n`);
}
