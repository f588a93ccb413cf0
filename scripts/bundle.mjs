// Bundles src/ into dist/.
import { mkdir, rename, writeFile } from "node:fs/promises";
import { dirname, relative, resolve } from "node:path";
import { build } from "esbuild";
import manifest from "../package.json" with { type: "json" };

const ROOT = dirname(import.meta.dirname);

// etcd3 reads its .proto files from its own folder; the other two are ssh2's optional native parts.
const EXTERNAL = ["etcd3", "*.node", "cpu-features"];
const DEFINE = { SALTERN_VERSION: JSON.stringify(manifest.version) };

// A cloud SDK or the template engine is read only by a program that uses it.
const SPLIT = {
  splitting: true,
  chunkNames: "chunks/[hash]",
  define: { ...DEFINE, __dirname: "import.meta.dirname" },
  banner: { js: 'import{createRequire as __cr}from"node:module";const require=__cr(import.meta.url);' },
};

// Large packages that the command loads apart. Each file may import none of our code, which would then exist twice.
const PARTS = {
  "parts/ec2": "src/drivers/ec2/commands.ts",
  "parts/aws-credentials": "src/drivers/ec2/credential-sources.ts",
  "parts/digitalocean": "src/drivers/digitalocean/library.ts",
  "parts/yargs": "src/commands/yargs.ts",
};

const partsApart = {
  name: "parts",
  setup(builder) {
    builder.onResolve({ filter: /^\./ }, ({ kind, path, resolveDir, importer }) => {
      if (kind === "entry-point") return undefined;
      if (Object.values(PARTS).includes(relative(ROOT, importer))) throw new Error(`A part may not import ${path}.`);
      const source = relative(ROOT, resolve(resolveDir, path)).replace(/\.js$/, ".ts");
      const name = Object.keys(PARTS).find((part) => PARTS[part] === source);
      return name === undefined ? undefined : { path: `./${name}.js`, external: true };
    });
  },
};

// Each is one function, for src/commands/code-cache.ts to call. What is imported dynamically is still run only when needed.
const COMMAND = {
  entryPoints: { command: "src/commands/main.ts", ...PARTS },
  plugins: [partsApart],
  format: "cjs",
  supported: { "dynamic-import": false },
  external: [...EXTERNAL, "./import-url.js"],
  define: { ...DEFINE, __dirname: "__meta.dirname", "import.meta": "__meta" },
  banner: { js: '(function(module,require,__meta){"use strict";' },
  footer: { js: "})" },
};

const TARGETS = {
  main: [COMMAND, { entryPoints: ["src/cli.ts"] }, { ...SPLIT, entryPoints: ["src/index.ts", "src/testing.ts"] }],
  sandbox: [{ ...SPLIT, entryPoints: { sandbox: "src/sandbox/main.ts" } }],
};

/** esbuild leaves regular expressions as they are, and one wide character makes V8 hold the whole file wide. */
function asAscii(code) {
  return code.replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

async function bundleTarget(target) {
  const { outputFiles, metafile } = await build({
    absWorkingDir: ROOT,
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
    external: EXTERNAL,
    define: DEFINE,
    logLevel: "warning",
    ...target,
  });
  const isPiece = ({ path }) => /^dist.(chunks|parts)/.test(relative(ROOT, path));
  // Pieces first and each file by rename: a program started meanwhile sees a whole build.
  outputFiles.sort((a, b) => Number(isPiece(b)) - Number(isPiece(a)));
  for (const { path, text } of outputFiles) {
    await mkdir(dirname(path), { recursive: true });
    await writeFile(`${path}.${process.pid}`, asAscii(text), { mode: text.startsWith("#!") ? 0o755 : 0o644 });
    await rename(`${path}.${process.pid}`, path);
  }
  return Object.entries(metafile.outputs);
}

/** Gives esbuild's `[path, {inputs}]` for each file written. Earlier chunks stay, for programs that still run. */
export async function bundle(names = Object.keys(TARGETS)) {
  return (await Promise.all(names.flatMap((name) => TARGETS[name].map(bundleTarget)))).flat();
}
