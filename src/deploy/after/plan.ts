import { existsSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { sha256 } from "../../common/digest.js";
import { mask } from "../../common/secrets.js";
import type { MachineSpec } from "../../config/config.js";
import type { PostDeployStep } from "../../config/settings.js";
import { dumpSaltYaml } from "../../config/yaml-writer.js";
import type { MachineRecord } from "../../store/record.js";
import { isMasterless } from "../intent.js";
import { localPathOf } from "./local-path.js";
import { rootsOf } from "./roots.js";

/** What is remembered between runs. Never a secret. */
export interface Progress {
  /** The follow-ups that are done, each by a digest of its settings. */
  followUps: string[];
  exports: Record<string, string>;
}

export function progressOf(record: MachineRecord | undefined): Progress {
  return { followUps: record?.followUps ?? [], exports: record?.exports ?? {} };
}

/** A step of `post_deploy`, with its script's path resolved. */
export interface Step extends Omit<PostDeployStep, "export"> {
  name: string;
  export: { name: string; secret: boolean } | undefined;
}

type Work =
  { kind: "sync_after_install" | "start_action" | "inline_script"; text: string } | { kind: "post_deploy"; step: Step };

/** `id` is what `Progress` remembers it by. */
export type FollowUp = Work & { id: string };

/** Among the follow-ups that are done, this says that the host holds a tree of ours. */
export const HAS_TREE = "roots";

const LONGEST_NAME = 50;

function nameOf({ name, cmd, script, call, state }: PostDeployStep): string {
  if (name) return name;
  const [first = "", ...rest] = mask(cmd ?? call ?? state?.join(",") ?? basename(script ?? ""))
    .trim()
    .split("\n");
  return first.length > LONGEST_NAME || rest.length > 0 ? `${first.slice(0, LONGEST_NAME)}...` : first;
}

export function stepsOf(spec: MachineSpec): Step[] {
  return spec.settings.post_deploy.map((step, index) => ({
    ...step,
    name: nameOf(step),
    script: step.script && localPathOf(spec, step.script, ["post_deploy", index, "script"]),
    export: typeof step.export === "string" ? { name: step.export, secret: false } : step.export,
  }));
}

export function makesMinion({ settings }: MachineSpec): boolean {
  return settings.deploy && settings.make_minion;
}

/** The value of a text setting, which salt-cloud's users turn off with `False`. */
export function actionOf({ settings }: MachineSpec, key: "sync_after_install" | "start_action"): string | undefined {
  const text = settings[key]?.trim();
  return text && !/^(false|no|off|none)$/i.test(text) ? text : undefined;
}

/** What a follow-up does. A new name or limit does not make a step a new one, but an edit of its script does. */
function essenceOf(work: Work): string {
  if (work.kind !== "post_deploy") return work.text;
  const { name: _name, timeout: _timeout, retry: _retry, script, ...rest } = work.step;
  return dumpSaltYaml({ ...rest, script: script && existsSync(script) ? sha256(readFileSync(script)) : script });
}

/** All of a machine's follow-ups, in the order they run. */
export function followUpsOf(spec: MachineSpec): FollowUp[] {
  const actions = (["sync_after_install", "start_action"] as const).flatMap((kind) => {
    const text = actionOf(spec, kind);
    return text && makesMinion(spec) ? [{ kind, text }] : [];
  });
  const works: Work[] = [
    ...actions,
    ...spec.settings.inline_script.map((text) => ({ kind: "inline_script" as const, text })),
    ...stepsOf(spec).map((step) => ({ kind: "post_deploy" as const, step })),
  ];
  const seen = new Map<string, number>();
  return works.map((work) => {
    const digest = `${work.kind}:${sha256(essenceOf(work)).slice(0, 16)}`;
    seen.set(digest, (seen.get(digest) ?? 0) + 1);
    return { ...work, id: `${digest}:${seen.get(digest)}` };
  });
}

/** Whether the machine may be sent roots and pillar. With `deploy: false`, only steps are a reason to log in. */
export function takesTree(spec: MachineSpec): boolean {
  return isMasterless(spec) && (spec.settings.deploy || spec.settings.post_deploy.length > 0);
}

export function keepsTree(spec: MachineSpec, { followUps }: Progress): boolean {
  return takesTree(spec) && (rootsOf(spec).length > 0 || followUps.includes(HAS_TREE));
}

/** Offline, so it leaves out a masterless host's pillar in etcd, which `runFollowUps` looks for by itself. */
export function hasWorkLeft(spec: MachineSpec, progress: Progress): boolean {
  if (takesTree(spec) && rootsOf(spec).length > 0) return true;
  return followUpsOf(spec).some(({ id }) => !progress.followUps.includes(id));
}
