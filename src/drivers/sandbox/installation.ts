import { accessSync, constants, mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { codeOf } from "../../common/errors.js";
import { packageFile, pathSegment, writeAtomic } from "../../common/files.js";
import { COMMAND_VARIABLE } from "../../sandbox/confine.js";
import { versionLine } from "../../sandbox/exit.js";
import type { SaltKind } from "../../sandbox/options.js";
import { sh } from "../../ssh/quote.js";

export type { SaltKind };

export const SALT_COMMANDS = ["salt-master", "salt-minion", "salt-syndic", "salt", "salt-call", "salt-key", "salt-api"];

/** The arguments of Node that run one of the sandbox's own commands. */
export function sandboxProgram(command: string): string[] {
  return [packageFile("dist", "sandbox.js"), command];
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function searchPath(): string[] {
  return [...new Set((process.env.PATH ?? "/usr/bin:/bin").split(delimiter).filter(isAbsolute))];
}

export function findProgram(name: string): string | undefined {
  return searchPath()
    .map((dir) => join(dir, name))
    .find(isProgram);
}

/**
 * The text of each of Salt's commands, as a shell script that runs it. Real Salt need not have them all. Those that
 * are `confined` keep to the folder that holds their `bin`.
 */
export function launchers(kind: SaltKind, { confined = false } = {}): [name: string, script: string][] {
  const start = confined ? `#!/bin/sh\nexport ${COMMAND_VARIABLE}="$0"\n` : "#!/bin/sh\n";
  return SALT_COMMANDS.flatMap((name): [string, string][] => {
    if (kind === "stand-in") return name === "salt-api" ? [] : [[name, start + runStandIn(name)]];
    const real = findProgram(name);
    return real ? [[name, start + (confined ? checkReal(name) : "") + sh`exec ${real} "$@"\n`]] : [];
  });
}

/** Every verification asks for the version, which is not worth a start of Node. */
function runStandIn(name: string): string {
  return sh`[ "$1" != --version ] || exec echo ${versionLine(name)}
exec ${[process.execPath, ...sandboxProgram(name)]} "$@"
`;
}

function checkReal(name: string): string {
  return sh`[ "$1" = --version ] || ${[process.execPath, ...sandboxProgram("check-real"), name]} "$@" >&2 || exit\n`;
}

export async function installCommands(kind: SaltKind, binDir: string): Promise<void> {
  await Promise.all(launchers(kind).map(([name, script]) => writeAtomic(join(binDir, name), script, { mode: 0o755 })));
  const real = kind === "real" && findProgram("salt");
  if (!real) return;
  // A link shows which Python runs it, so that pings take the same way as on any master.
  rmSync(join(binDir, "salt"));
  symlinkSync(real, join(binDir, "salt"));
}

function mirrorWithoutSalt(dir: string, mirror: string): string {
  mkdirSync(mirror, { recursive: true });
  const skipped = new Set([...readdirSync(mirror), ...SALT_COMMANDS]);
  for (const name of readdirSync(dir).filter((each) => !skipped.has(each))) {
    try {
      symlinkSync(join(dir, name), join(mirror, name));
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
    }
  }
  return mirror;
}

/** Our PATH, less this machine's own Salt: a new host has none. A folder that holds it is mirrored under `mirrors`. */
export function pathWithoutSalt(mirrors: string): string[] {
  return searchPath().map((dir) =>
    SALT_COMMANDS.some((name) => isProgram(join(dir, name)))
      ? mirrorWithoutSalt(dir, join(mirrors, pathSegment(dir)))
      : dir,
  );
}
