// What the environment names of real Salt. test/lab/README.md describes the variables.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";

const byVersion = (a, b) => a.localeCompare(b, "en", { numeric: true });

/** A path that is named and missing is a mistake, and not a part to skip. */
function pathsIn(variable) {
  const paths = (process.env[variable] ?? "").split(delimiter).filter(Boolean);
  const missing = paths.find((path) => !existsSync(path));
  if (missing) throw new Error(`${variable} names ${missing}, which does not exist.`);
  return paths.map((path) => resolve(path));
}

function saltIn(bin) {
  const program = join(bin, "salt-master");
  if (!existsSync(program)) throw new Error(`SALTERN_SALTS names ${bin}, which has no salt-master.`);
  return { bin, version: execFileSync(program, ["--version"], { encoding: "utf8" }).split(/\s+/)[1] };
}

function minionsIn(folder) {
  const files = readdirSync(folder).filter((name) => /^salt-minion_.*\.deb$/.test(name));
  if (files.length === 0) throw new Error(`SALTERN_PACKAGES names ${folder}, which has no salt-minion_*.deb.`);
  return files.map((name) => name.split("_")[1]);
}

export function realParts() {
  const [[bootstrap], packages] = [pathsIn("SALTERN_BOOTSTRAP"), pathsIn("SALTERN_PACKAGES")];
  const minions = [...new Set(packages.flatMap(minionsIn))].sort(byVersion);
  return {
    bootstrap,
    packages,
    minions,
    salts: pathsIn("SALTERN_SALTS")
      .map(saltIn)
      .sort((a, b) => byVersion(a.version, b.version)),
    /** Why that version cannot be installed on a host, if it cannot. */
    cannotInstall(version) {
      if (!bootstrap) return "SALTERN_BOOTSTRAP names no bootstrap-salt.sh";
      return minions.includes(version) ? undefined : `SALTERN_PACKAGES has no packages of ${version}`;
    },
  };
}
