// `npm run reference`: writes schema/ and docs/settings.md from the schemas that check the configuration.
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";

const root = dirname(import.meta.dirname);
// Node cannot import the TypeScript sources. Under node_modules, their bundle still finds the packages.
const outdir = join(root, "node_modules/.cache/reference");
await build({
  entryPoints: [join(root, "scripts/reference/files.mjs")],
  outdir,
  outExtension: { ".js": ".mjs" },
  bundle: true,
  splitting: true,
  packages: "external",
  platform: "node",
  format: "esm",
});
const { referenceFiles } = await import(pathToFileURL(join(outdir, "files.mjs")).href);
for (const [name, text] of Object.entries(await referenceFiles())) {
  await mkdir(dirname(join(root, name)), { recursive: true });
  await writeFile(join(root, name), text);
}
