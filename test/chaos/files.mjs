import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

function unlessGone(read, otherwise) {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ESRCH", "ENOTDIR"].includes(error.code)) return otherwise;
    throw error;
  }
}

export const textOf = (path) => unlessGone(() => readFileSync(path, "latin1"), "");

export const entriesOf = (folder) => unlessGone(() => readdirSync(folder, { withFileTypes: true }), []);

/** `{"relative/path": text}` for every plain file, but those that `isWanted` turns down by their path. */
export function filesUnder(folder, isWanted = () => true) {
  const pairs = entriesOf(folder).flatMap((entry) => {
    const path = join(folder, entry.name);
    if (!isWanted(path)) return [];
    if (!entry.isDirectory()) return entry.isFile() ? [[entry.name, textOf(path)]] : [];
    return Object.entries(filesUnder(path, isWanted)).map(([below, text]) => [join(entry.name, below), text]);
  });
  return Object.fromEntries(pairs.sort());
}

/** A value that is not text is written as JSON, which is YAML too. */
export function writeFiles(folder, tree) {
  for (const [path, content] of Object.entries(tree)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), typeof content === "string" ? content : JSON.stringify(content, null, 1));
  }
}
