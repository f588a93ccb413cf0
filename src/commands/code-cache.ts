// Most of a short run would go into compiling. So the command is one script, and V8's code for it is kept between runs.
// Node's own compile cache would do, but Node 20 has none.

/** A cache file is this checksum of the rest, a line that names the commands whose code it holds, and the code. */
const CHECKSUM_BYTES = 4;

type Wrapper = (module: { exports: unknown }, require: (id: string) => unknown, meta: ImportMeta) => void;

interface Cache {
  commands: string[];
  code: Buffer;
}

export interface Loaded<Exports> {
  exports: Exports;
  /** Keeps all that has been compiled by now, unless the cache has the code of this command already. */
  keep(command: string): void;
}

// Not imported: `--version` needs none of them, and an import of a built-in module loads all its lazy parts.
const builtIn = process.getBuiltinModule;

/** `undefined` unless the folder is this user's alone: whoever could write there could run code as this user. */
function cacheFile(source: Buffer): string | undefined {
  if (process.env.NODE_DISABLE_COMPILE_CACHE) return undefined;
  const uid = process.geteuid?.();
  const folder = `${builtIn("node:os").tmpdir()}/saltern-code-${uid}`;
  const fs = builtIn("node:fs");
  try {
    if (!fs.existsSync(folder)) fs.mkdirSync(folder, { mode: 0o700 });
    const found = fs.lstatSync(folder);
    if (!found.isDirectory() || found.uid !== uid || (found.mode & 0o077) !== 0) return undefined;
  } catch {
    // Here and below: with no cache, a run is only slower.
    return undefined;
  }
  return `${folder}/${process.version}-${process.arch}-${source.length}-${builtIn("node:zlib").crc32(source)}`;
}

function readCache(file: string): Cache | undefined {
  const fs = builtIn("node:fs");
  let descriptor: number | undefined;
  try {
    descriptor = fs.openSync(file, "r");
    if (fs.fstatSync(descriptor).uid !== process.geteuid?.()) return undefined;
    const bytes = fs.readFileSync(descriptor);
    const rest = bytes.subarray(CHECKSUM_BYTES);
    // V8 would run damaged code.
    if (bytes.readUInt32BE() !== builtIn("node:zlib").crc32(rest)) return undefined;
    const lineEnd = rest.indexOf("\n");
    return { commands: JSON.parse(rest.toString("utf8", 0, lineEnd)), code: rest.subarray(lineEnd + 1) };
  } catch {
    return undefined;
  } finally {
    if (descriptor !== undefined) fs.closeSync(descriptor);
  }
}

function writeCache(file: string, { commands, code }: Cache): void {
  const fs = builtIn("node:fs");
  const bytes = Buffer.concat([Buffer.alloc(CHECKSUM_BYTES), Buffer.from(`${JSON.stringify(commands)}\n`), code]);
  bytes.writeUInt32BE(builtIn("node:zlib").crc32(bytes.subarray(CHECKSUM_BYTES)));
  const temporary = `${file}.${process.pid}-${Math.random()}`;
  try {
    fs.writeFileSync(temporary, bytes, { flag: "wx", mode: 0o600 });
    fs.renameSync(temporary, file);
  } catch {
    // A full disk must not be left fuller.
    if (fs.existsSync(temporary)) fs.unlinkSync(temporary);
  }
}

/** Runs a script in ASCII that the build has wrapped in a function. */
export function loadScript<Exports>(filename: string): Loaded<Exports> {
  const source = builtIn("node:fs").readFileSync(filename);
  const file = cacheFile(source);
  const cache = file === undefined ? undefined : readCache(file);
  const script = new (builtIn("node:vm").Script)(source.toString("latin1"), { filename, cachedData: cache?.code });
  const commands = cache && !script.cachedDataRejected ? cache.commands : [];
  const module = { exports: {} as Exports };
  const required = builtIn("node:module").createRequire(filename);
  const parts = new Map<string, Loaded<unknown>>();
  const require = (id: string): unknown => {
    // Such a script has no `import()` of its own, so the build leaves this module to us.
    if (id === "./import-url.js") return { importUrl: (url: string) => import(url) };
    if (!id.startsWith("./parts/")) return required(id);
    if (!parts.has(id)) parts.set(id, loadScript(`${import.meta.dirname}/${id}`));
    return parts.get(id)?.exports;
  };
  (script.runInThisContext() as Wrapper)(module, require, import.meta);
  return {
    exports: module.exports,
    keep(command) {
      for (const part of parts.values()) part.keep(command);
      if (file === undefined || commands.includes(command)) return;
      writeCache(file, { commands: [...commands, command], code: script.createCachedData() });
    },
  };
}
