// What the bundle contains of other people's code: their licences, and a list that a scanner can read.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";

function describe(folder) {
  const { name, version, license, licenses, author } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const kind = license ?? licenses?.map(({ type }) => type).join(" OR ");
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|copying|notice)/i.test(file));
  if (!kind && files.length === 0) throw new Error(`${name} is bundled, and states no licence.`);
  const texts = files.map((file) => readFileSync(join(folder, file), "utf8").trim());
  const credit = `Published under the licence ${kind}${author ? ` by ${author.name ?? author}` : ""}, with no licence file.`;
  return { name, version, kind, text: texts.join("\n\n") || credit };
}

/** The packages that have code in `outputs`, each version once. */
export function bundledPackages(outputs) {
  const folders = outputs
    .flatMap(([, { inputs }]) => Object.entries(inputs))
    .filter(([, { bytesInOutput }]) => bytesInOutput > 0)
    .flatMap(([path]) => /^(?:\(disabled\):)?(.*node_modules\/(?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []);
  const packages = [...new Set(folders)].sort().map(describe);
  return [...new Map(packages.map((each) => [`${each.name}@${each.version}`, each])).values()];
}

/** Each licence text once, under the names of the packages that have it. */
export function notices(packages) {
  const titles = new Map();
  for (const { name, version, kind, text } of packages) {
    titles.set(text, [...(titles.get(text) ?? []), `${name} ${version}${kind ? ` (${kind})` : ""}`]);
  }
  const sections = [...titles].map(([text, names]) => `${names.join("\n")}\n\n${text}\n`);
  return ["The code in this folder includes these packages.\n", ...sections].join(`\n${"=".repeat(80)}\n`);
}

/** In CycloneDX's format. `npm sbom` will not do: it lists what is installed, and cannot see into a bundle. */
export function sbom(manifest, packages) {
  const component = ({ name, version, kind }, type) => ({
    type,
    name,
    version,
    purl: `pkg:npm/${name.replace("@", "%40")}@${version}`,
    licenses: kind ? [{ license: { name: kind } }] : undefined,
  });
  const document = {
    bomFormat: "CycloneDX",
    specVersion: "1.5",
    version: 1,
    metadata: { component: component({ ...manifest, kind: manifest.license }, "application") },
    components: packages.map((each) => component(each, "library")),
  };
  return `${JSON.stringify(document, null, 2)}\n`;
}
