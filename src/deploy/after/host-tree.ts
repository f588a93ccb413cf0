// A masterless host's copy of its roots: what differs from the local files, and is to be sent.
import type { Upload } from "../../ssh/host.js";
import type { HostContext } from "../context.js";
import { platformOf } from "../platform/index.js";
import type { HostTree } from "../platform/platform.js";
import { privateFile, type Tree, type TreeFile } from "./local-tree.js";

/** The minion settings that go with a tree. `minion.d` has a link to it, so both change at once. */
export const TREE_CONFIG = "minion.conf";
/** Holds what hashes of content do not show, so that a change of mode or of an empty folder counts too. */
const LAYOUT = "layout.json";

export interface TreeChanges {
  sent: number;
  removed: number;
  unchanged: number;
}

/** The host hashes its own files, so one that was changed or lost there is seen as well. */
export function listTree(target: HostContext, noteFile: string): Promise<HostTree> {
  return platformOf(target).listTree(noteFile);
}

function withLayout({ files, emptyFolders }: Tree): Tree {
  const layout = JSON.stringify({ format: 1, emptyFolders, modes: [...files.values()].map(({ mode }) => mode) });
  return { emptyFolders, files: new Map([...files, [LAYOUT, privateFile(layout)]]) };
}

/** Makes the host's tree equal to `wanted`, sending only what differs from `old`. */
export async function sendTree(target: HostContext, wanted: Tree, old: HostTree): Promise<TreeChanges> {
  const tree = withLayout(wanted);
  const changed = [...tree.files].filter(([path, { hash }]) => old.hashes.get(path) !== hash);
  const gone = [...old.hashes.keys()].filter((path) => !tree.files.has(path));
  if (changed.length > 0 || gone.length > 0 || !old.linked) {
    const upload = ([path, { hash: _hash, ...file }]: [string, TreeFile]): Upload => ({ ...file, path });
    await platformOf(target).updateTree({
      old,
      changed: changed.map(upload),
      gone,
      modes: new Map([...tree.files].map(([path, { mode }]) => [path, mode])),
      emptyFolders: tree.emptyFolders,
      config: TREE_CONFIG,
    });
  }
  const usersOwn = (paths: Iterable<string>): number =>
    [...paths].filter((path) => path !== LAYOUT && path !== TREE_CONFIG).length;
  const sent = usersOwn(changed.map(([path]) => path));
  return { sent, removed: usersOwn(gone), unchanged: usersOwn(tree.files.keys()) - sent };
}
