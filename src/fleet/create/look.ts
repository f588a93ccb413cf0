import { isDeepStrictEqual } from "node:util";
import type { SaltHost } from "../../deploy/after/context.js";
import { listTree } from "../../deploy/after/host-tree.js";
import { readTree } from "../../deploy/after/local-tree.js";
import { keepsTree } from "../../deploy/after/plan.js";
import { ROOT_SETTINGS, rootsOf } from "../../deploy/after/roots.js";
import { inspectMinion } from "../../deploy/existing-minion.js";
import { probe } from "../../deploy/probe.js";
import { progressOf } from "../machines/saved-record.js";
import { type OpenSite, saltHostOf, withSite } from "../machines/site.js";
import { isOwnHead, type Subject } from "../machines/subject.js";
import type { Creation } from "./life.js";
import type { Decision } from "./plan.js";
import { claimOf } from "./provision-host.js";

// What a dry run learns by logging in. Nothing here changes anything.

/** Whether a masterless host's copies of its roots differ from the local files in name or content. */
async function hasStaleRoots(target: SaltHost): Promise<boolean> {
  const [theirs, ours] = await Promise.all([
    listTree(target, "/dev/null"),
    readTree(rootsOf(target.spec), target.signal),
  ]);
  const copies = [...theirs.hashes].filter(([path]) => ROOT_SETTINGS.some((root) => path.startsWith(`${root}/`)));
  return !isDeepStrictEqual(new Map(copies), new Map([...ours.files].map(([path, { hash }]) => [path, hash])));
}

/** Whether an existing host needs no deploy. Throws a refusal. */
async function isInPlace(creation: Creation, subject: Subject, site: OpenSite): Promise<boolean> {
  if (!site.spec.settings.deploy) return site.host(site.signal).then(() => true);
  const state = await probe(site);
  const masters = isOwnHead(subject) && !state.has.has("master-key") ? [] : site.masters;
  const { inPlace } = await inspectMinion({ ...site, masters }, state, claimOf(creation, site, subject.record));
  return inPlace && (site.masters.length === 0 || state.pids.minion !== undefined);
}

/** The decision, corrected by a look at an existing host, or at a kept machine's roots. Throws a refusal. */
export async function afterLook(creation: Creation, subject: Subject, decision: Decision): Promise<Decision> {
  const { workspace } = creation;
  const { cloud, spec } = subject;
  const { change, machine, record } = decision;
  const hasRoots = keepsTree(spec, progressOf(record));
  const isWorthALook = cloud.existingHosts
    ? change !== "refuse" && !spec.settings.wake_on_lan_mac
    : change === "keep" && hasRoots && record && machine?.phase === "running";
  if (!isWorthALook) return decision;
  const known = { ...subject, machine, record };
  return withSite(workspace, known, workspace.signal, async (site) => {
    const inPlace = !cloud.existingHosts || (await isInPlace(creation, known, site));
    if (!inPlace || change === "resume") return { ...decision, change: record ? "resume" : "create" };
    return { ...decision, change: "keep", staleRoots: hasRoots && (await hasStaleRoots(saltHostOf(workspace, site))) };
  });
}
