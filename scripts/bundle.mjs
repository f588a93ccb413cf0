// Bundles src/ into dist/. What the source imports with `import()`, such as a driver and its SDK, is a chunk of its own.
import { mkdir, rename, writeFile } from "node:fs/promises";
import { dirname } from "node:path";
import { build } from "esbuild";
import manifest from "../package.json" with { type: "json" };

const ENTRY_POINTS = {
  cli: "src/cli.ts",
  index: "src/index.ts",
  testing: "src/testing.ts",
  "driver-kit": "src/drivers/kit/index.ts",
  sandbox: "src/sandbox/main.ts",
};

/** Gives esbuild's `[path, {inputs}]` for each file written. Earlier chunks stay, for programs that still run. */
export async function bundle() {
  const { outputFiles, metafile } = await build({
    absWorkingDir: dirname(import.meta.dirname),
    entryPoints: ENTRY_POINTS,
    outdir: "dist",
    chunkNames: "chunks/[hash]",
    bundle: true,
    splitting: true,
    minify: true,
    write: false,
    metafile: true,
    platform: "node",
    format: "esm",
    target: "node20.19",
    mainFields: ["module", "main"],
    // etcd3 reads its .proto files from its own folder; the other two are ssh2's optional native code.
    external: ["etcd3", "*.node", "cpu-features"],
    define: { SALTERN_VERSION: JSON.stringify(manifest.version), __dirname: "import.meta.dirname" },
    banner: { js: 'import{createRequire as __cr}from"node:module";const require=__cr(import.meta.url);' },
    logLevel: "warning",
  });
  const isChunk = ({ path }) => dirname(path).endsWith("chunks");
  // Chunks first and each file by rename: a program started meanwhile sees a whole build.
  outputFiles.sort((a, b) => Number(isChunk(b)) - Number(isChunk(a)));
  for (const { path, text } of outputFiles) {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(`${path}.${process.pid}`, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
    await rename(`${path}.${process.pid}`, path);
  }
  return Object.entries(metafile.outputs);
}
