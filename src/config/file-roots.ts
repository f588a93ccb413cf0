import { resolve } from "node:path";
import { isMapping, type Mapping } from "../common/data.js";
import { expandHome } from "../common/files.js";
import { isGlob } from "../common/glob.js";
import { glob } from "./glob.js";

const USUAL_ROOTS = { base: ["/srv/salt", "/srv/spm/salt"] };

/** Where the master's file server looks for a file. */
export interface FileRoots {
  /** The folders that come before any other backend, in order. */
  folders: string[];
  /** Another backend, such as gitfs, which only Salt can ask. */
  otherBackend?: string;
}

export function fileRoots(opts: Mapping, configDir: string, saltenv = "base"): FileRoots {
  const backends = [opts.fileserver_backend ?? "roots"].flat().flatMap((names) => String(names).split(/ *, */));
  const otherBackend = backends.find((name) => name !== "roots");
  if (backends[0] !== "roots") return { folders: [], otherBackend };
  const roots: Mapping = isMapping(opts.file_roots) ? opts.file_roots : USUAL_ROOTS;
  const written = [roots[saltenv] ?? roots.__env__ ?? []].flat();
  const paths = written.map((path) => expandHome(String(path).replaceAll("__env__", saltenv)));
  return {
    folders: paths.flatMap((path) => (isGlob(path) ? glob(path, configDir) : resolve(configDir, path))),
    otherBackend,
  };
}
