// Backing Salt's files up, replacing them, and putting them back.
import { posix } from "node:path";
import type { Upload } from "../../../ssh/host.js";
import { sh } from "../../../ssh/quote.js";
import { layoutOf, rootsFiles } from "../../layout.js";
import type { Backup, HostAccess, Replacement, Restoration } from "../platform.js";
import { controlScript } from "./services.js";
import { asRoot, mustRun } from "./shell.js";

/** A shell function. Unlike `-e`, it sees a link that leads nowhere. */
const EXISTS = 'exists() { [ -e "$1" ] || [ -h "$1" ]; }';
/** Ends the name of an empty file in a backup, which says that the host did not have that file. */
const ABSENT = ".absent";
/** Ends the name of the copy, in a backup, of a new file that the old one has been put back over. */
export const UNDONE = ".undone";

/** The folder gets its name only once it is whole. */
export function backUp({ dir, entries }: Backup): string {
  const part = `${dir}.part`;
  return [
    EXISTS,
    sh`if [ ! -d ${dir} ]; then rm -rf ${part} && mkdir -m 700 ${part} || exit`,
    ...entries.map(({ path, name }) => sh`! exists ${path} || cp -pPR ${path} ${posix.join(part, name)} || exit`),
    sh`mv ${part} ${dir} || exit; fi`,
  ].join("\n");
}

export async function restore(access: HostAccess, { backup, always, before, after }: Restoration): Promise<void> {
  const layout = layoutOf(access.spec);
  const { dir, entries } = backup;
  const [trees, link] = rootsFiles(layout);
  const putBack = entries.map(({ path, name }) => {
    const saved = posix.join(dir, name);
    return sh`if exists ${saved}; then mkdir -p ${posix.dirname(path)}; cp -pPR ${saved} ${path}; fi`;
  });
  const script = controlScript(
    layout,
    EXISTS,
    ...always,
    dir && sh`rm -rf ${`${dir}.part`}; [ -d ${dir} ] || exit 0`,
    ...before,
    sh`rm -rf ${entries.map(({ path }) => path)}`,
    ...(dir ? putBack : []),
    sh`[ -h ${link} ] || rm -rf ${trees}`,
    ...after,
    dir && sh`rm -rf ${dir}`,
  );
  await mustRun(access, "putting Salt's files back", script);
}

/** In the same folder, so that a rename puts it in place. Salt reads no file of such a name. */
function beside(path: string, ending: string): string {
  return posix.join(posix.dirname(path), `.${posix.basename(path)}.saltern-${ending}`);
}

/** The first copy of a file is the one that stays, so a rerun after a crash does not back up our own work. */
function keepOld(path: string, dir: string): string {
  const saved = posix.join(dir, posix.basename(path));
  return sh`if exists ${saved} || exists ${saved + ABSENT}; then :
elif exists ${path}; then cp -pP ${path} ${`${saved}.part`}; mv ${`${saved}.part`} ${saved}
else : >${saved + ABSENT}; fi`;
}

/** A copy of the old file is filled with the new text, so that its owner and mode carry over. */
function makeReady({ path, secret }: Replacement): string {
  const [sent, ready] = [beside(path, "sent"), beside(path, "ready")];
  const fill = sh`rm -f ${ready}
if [ ! -f ${path} ]; then mv ${sent} ${ready}; else
  cp -p ${path} ${ready}; chmod ${secret ? "600" : "u+w"} ${ready}; cat ${sent} >${ready}; rm ${sent}
fi`;
  return secret ? `${fill}\n${sh`chmod 400 ${ready}`}` : fill;
}

export async function replaceFiles(access: HostAccess, files: Replacement[], backupDir?: string): Promise<void> {
  const written = files.filter(({ content }) => content !== undefined);
  const uploads = written.map(
    ({ path, content = "", secret }): Upload => ({ path: beside(path, "sent"), content, mode: secret ? 0o600 : 0o644 }),
  );
  const leftovers = written.flatMap(({ path }) => [beside(path, "sent"), beside(path, "ready")]);
  const backup = backupDir
    ? [sh`[ -d ${backupDir} ] || mkdir -m 700 ${backupDir}`, ...files.map(({ path }) => keepOld(path, backupDir))]
    : [];
  await (await access.host(access.signal)).upload(uploads, {
    ...asRoot(access, "the minion's new files"),
    before: [EXISTS, sh`trap ${sh`rm -f ${leftovers}`} EXIT; umask 022`, ...backup].join("\n"),
    after: [
      ...written.map(makeReady),
      ...files.map(({ path, content }) =>
        content === undefined ? sh`rm -f ${path}` : sh`mv -f ${beside(path, "ready")} ${path}`,
      ),
    ].join("\n"),
  });
}

export async function restoreFiles(access: HostAccess, paths: string[], backupDir: string): Promise<boolean> {
  const putBack = paths.map((path) => {
    const [saved, ready] = [posix.join(backupDir, posix.basename(path)), beside(path, "ready")];
    return sh`rm -f ${ready} ${beside(path, "sent")}
if exists ${saved}; then
  ! exists ${path} || cmp -s ${path} ${saved} || cp -pP ${path} ${saved + UNDONE}
  cp -pP ${saved} ${ready}; mv -f ${ready} ${path}
elif exists ${saved + ABSENT}; then rm -f ${path}; fi`;
  });
  const script = ["set -e", EXISTS, sh`[ -d ${backupDir} ] || exit 0`, ...putBack, "echo restored"].join("\n");
  return (await mustRun(access, "putting the minion's files back", script)).trim() === "restored";
}

export async function removeFolder(access: HostAccess, dir: string, timeout?: number): Promise<void> {
  await mustRun(access, `the removal of ${dir}`, sh`rm -rf ${dir}`, timeout);
}
