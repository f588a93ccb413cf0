import type { Mapping } from "../../common/data.js";
import { SalternError } from "../../common/errors.js";
import type { MachineSpec } from "../../config/config.js";
import type { VerifyLevel } from "../../config/settings.js";
import type { SaltHost } from "../../deploy/after/context.js";
import type { HostContext } from "../../deploy/context.js";
import { isSyndic, levelOf, minionIdOf, needsKey } from "../../deploy/intent.js";
import { masterOnHost } from "../../master/on-host.js";
import type { Head } from "../masters.js";
import type { Workspace } from "../workspace.js";
import { Login } from "./login.js";
import { recall } from "./recall.js";
import { isOwnHead, keyOf, keyText, type Subject, subjectOf, withSettings } from "./subject.js";
import { knownIn, liveMachine, openClouds, survey } from "./survey.js";

export interface OpenSite extends HostContext {
  login: Login;
  close(): void;
}

function headOn({ report }: Workspace, { name, spec }: Subject, login: Login): Head {
  const { minion_config_dir: configDir, master } = spec.settings;
  return {
    master: masterOnHost((signal) => login.host(signal), { label: `the master on ${name}`, configDir, report }),
    minion: () => ({
      master: login.access().saltAddress,
      master_port: master.ret_port,
      publish_port: master.publish_port,
    }),
  };
}

/** A master that this run has not worked on. Throws `master-gone` if that machine no longer exists. */
async function findHead(workspace: Workspace, { spec, ...key }: NonNullable<Subject["head"]>): Promise<Head> {
  const wanted = spec && (await subjectOf(workspace, spec));
  const clouds = wanted ? [wanted.cloud] : (await openClouds(workspace, `${key.provider}:${key.driver}`)).clouds;
  const found = await survey(workspace, clouds, () => [spec?.settings.location]);
  for (const error of found.unasked.values()) throw error;
  const namesakes = knownIn(found).filter((known) => known.name === key.name && liveMachine(known));
  const known =
    namesakes.find(({ record }) => record) ?? namesakes[0] ?? (wanted?.cloud.existingHosts ? wanted : undefined);
  if (!known) throw new SalternError("master-gone", `Its master, ${key.name}, no longer exists.`);
  const subject = await recall(workspace, { ...wanted, ...known });
  return headOn(workspace, subject, new Login(workspace, subject));
}

function headAt(workspace: Workspace, key: string, make: () => Promise<Head>): Promise<Head> {
  const head = workspace.masters.heads.get(key) ?? make();
  workspace.masters.heads.set(key, head);
  return head;
}

/** Points the minion at its head, in all that its provider, profile and entry leave open. */
function wired(spec: MachineSpec, minion: Mapping): MachineSpec {
  const isOpen = (...path: string[]): boolean => [undefined, "main", "master"].includes(spec.layerOf(...path));
  const syndic =
    isSyndic(spec) && isOpen("master", "syndic_master_port") && spec.settings.master.ret_port !== minion.master_port;
  return withSettings(spec, {
    minion: Object.fromEntries(Object.entries(minion).filter(([key]) => isOpen("minion", key))),
    master: syndic ? { syndic_master_port: minion.master_port } : {},
  });
}

/** The machine as the deploy steps see it. Connects to nothing but, at most, the provider of its master. */
export async function openSite(workspace: Workspace, subject: Subject, signal: AbortSignal): Promise<OpenSite> {
  const { head } = subject;
  const { make_master, deploy, master } = subject.spec.settings;
  const login = new Login(workspace, subject);
  // A master's connection stays open for its minions, and is closed with the master.
  const own = make_master && deploy ? headOn(workspace, subject, login) : undefined;
  if (own) {
    const key = keyText(keyOf(subject));
    await workspace.masters.heads.get(key)?.then(
      (old) => old.master.close(),
      () => {},
    );
    workspace.masters.heads.set(key, Promise.resolve(own));
  }
  let spec = subject.spec;
  let masters = workspace.masters.of(spec);
  if (own && isOwnHead(subject)) {
    spec = wired(spec, { master: "127.0.0.1", master_port: master.ret_port, publish_port: master.publish_port });
    masters = [own.master];
  } else if (head) {
    const other = await headAt(workspace, keyText(head), () => findHead(workspace, head));
    spec = wired(spec, other.minion());
    masters = [other.master];
  }
  return {
    spec,
    minionId: minionIdOf(spec),
    masters: needsKey(spec) ? masters : [],
    ownMaster: own?.master,
    host: (caller) => login.host(caller),
    report: workspace.report,
    signal,
    login,
    close: () => (own ? undefined : login.close()),
  };
}

/** A machine that exists has the id that it was given, whatever its settings say by now. */
export async function withSite<T>(
  workspace: Workspace,
  subject: Subject,
  signal: AbortSignal,
  work: (site: OpenSite) => Promise<T>,
): Promise<T> {
  const site = await openSite(workspace, subject, signal);
  const minionId = subject.record?.minionId ?? subject.machine?.labels.minionId ?? site.minionId;
  return work({ ...site, minionId }).finally(() => site.close());
}

/** The machine as the follow-ups and `call` see it. */
export function saltHostOf(workspace: Workspace, site: OpenSite): SaltHost {
  const { spec, minionId, masters, report, signal } = site;
  const pillar = workspace.pillarOf(minionId, signal);
  return { spec, minionId, master: masters[0], report, signal, pillar, host: () => site.host(signal) };
}

export function levelAt({ head }: Subject, { spec, masters }: HostContext): VerifyLevel {
  return levelOf(spec, masters.length > 0 || head !== undefined);
}
