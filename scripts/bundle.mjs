// Bundles src/ into dist/.
import { mkdir, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { build } from "esbuild";
import manifest from "../package.json" with { type: "json" };

const TARGETS = {
  // Split, so that a cloud SDK or the template engine is read only by a run that uses it.
  main: { entryPoints: ["src/cli.ts", "src/index.ts", "src/testing.ts"], splitting: true, chunkNames: "chunks/[hash]" },
  // Split too: each of the stand-in's short-lived commands reads only its own code.
  sandbox: { entryPoints: { sandbox: "src/sandbox/main.ts" }, splitting: true, chunkNames: "chunks/[hash]" },
};

async function bundleTarget(target) {
  const { outputFiles, metafile } = await build({
    ...target,
    absWorkingDir: dirname(import.meta.dirname),
    outdir: "dist",
    bundle: true,
    minify: true,
    keepNames: false,
    write: false,
    metafile: true,
    platform: "node",
    format: "esm",
    target: "node20.19",
    mainFields: ["module", "main"],
    // etcd3 reads its .proto files from its own folder; the other two are ssh2's optional native parts.
    external: ["etcd3", "*.node", "cpu-features"],
    define: { __dirname: "import.meta.dirname", SALTERN_VERSION: JSON.stringify(manifest.version) },
    banner: { js: 'import{createRequire as __require}from"node:module";const require=__require(import.meta.url);' },
    logLevel: "warning",
  });
  // Chunks first and each file by rename: a program started meanwhile sees a whole build.
  outputFiles.sort((a, b) => Number(b.path.includes("chunks")) - Number(a.path.includes("chunks")));
  for (const { path, contents, text } of outputFiles) {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(`${path}.${process.pid}`, contents, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
    await rename(`${path}.${process.pid}`, path);
  }
  return Object.entries(metafile.outputs);
}

/** Gives esbuild's `[path, {inputs}]` for each file written. Earlier chunks stay, for programs that still run. */
export async function bundle(names = Object.keys(TARGETS)) {
  return (await Promise.all(names.map((name) => bundleTarget(TARGETS[name])))).flat();
}
