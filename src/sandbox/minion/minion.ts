import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { availableParallelism, hostname, machine, networkInterfaces, release, type } from "node:os";
import { join } from "node:path";
import { isMapping, type Mapping, mergeDeep } from "../../common/data.js";
import { SALT_VERSION } from "../exit.js";
import { type Options, readMapping } from "../options.js";
import { compilePillar, type FileServer, serveRoots } from "../roots.js";

/** What a function can know and reach. */
export interface Minion {
  id: string;
  options: Options;
  grains: Mapping;
  files: FileServer;
  pillar(): Promise<Mapping>;
}

/** How a call ended. */
export interface Outcome {
  value: unknown;
  retcode: number;
  /** The function did not return: `value` is the message. */
  fault?: "missing" | "error";
}

function minionId(options: Options): string {
  const cache = join(options.config_dir, "minion_id");
  if (options.id === undefined && !existsSync(cache)) {
    mkdirSync(options.config_dir, { recursive: true });
    writeFileSync(cache, hostname());
  }
  const id = String(options.id ?? readFileSync(cache, "utf8").trim());
  const domain = options.append_domain;
  return !domain || id.endsWith(`${domain}`) || id.endsWith(".") ? id : `${id}.${domain}`;
}

function coreGrains(id: string, options: Options): Mapping {
  const addresses = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  const of = (family: string): string[] => addresses.filter((a) => a.family === family).map((a) => a.address);
  return {
    id,
    host: hostname().split(".")[0],
    fqdn: hostname(),
    kernel: type(),
    kernelrelease: release(),
    cpuarch: machine(),
    num_cpus: availableParallelism(),
    ipv4: of("IPv4"),
    ipv6: of("IPv6"),
    master: options.master ?? "salt",
    pid: process.pid,
    saltversion: SALT_VERSION,
    stand_in: true,
  };
}

/** A minion that takes its files and pillar from its own roots. */
export function localMinion(options: Options): Minion {
  const id = minionId(options);
  const inFile = readMapping(join(options.config_dir, "grains"));
  const grains = mergeDeep({ ...coreGrains(id, options), ...inFile }, isMapping(options.grains) ? options.grains : {});
  const pillar = (): Promise<Mapping> => compilePillar(options.pillar_roots, id, grains);
  return { id, options, grains, files: serveRoots(options.file_roots), pillar };
}
