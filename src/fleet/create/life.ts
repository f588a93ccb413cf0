import type { Mapping } from "../../common/data.js";
import { type KeyPair, makeKeyPair } from "../../common/salt-keys.js";
import { abortable } from "../../common/wait.js";
import type { SaltHost } from "../../deploy/after/context.js";
import { exportsOf, runFollowUps } from "../../deploy/after/index.js";
import { outwaitEarlierRun } from "../../deploy/bootstrap.js";
import type { Deployment } from "../../deploy/context.js";
import { deploy, type Outcome } from "../../deploy/deploy.js";
import { settledState } from "../../deploy/first-look.js";
import { levelOf, needsKey } from "../../deploy/intent.js";
import { suppliedPair } from "../../deploy/key-pairs.js";
import type { HostState } from "../../deploy/probe.js";
import type { Standing } from "../../deploy/standing.js";
import type { MachineRecord } from "../../store/record.js";
import type { CreateOptions } from "../api.js";
import type { Origin } from "../machines/new-record.js";
import { type Announce, announcer, deployArguments } from "../machines/salt-events.js";
import type { LockedRecord } from "../machines/saved-record.js";
import { type OpenSite, withSite } from "../machines/site.js";
import { isOwnHead, type Subject } from "../machines/subject.js";
import type { LockedTurn } from "../run/run.js";
import type { Workspace } from "../workspace.js";

/** What all the machines of one create share. */
export interface Creation {
  workspace: Workspace;
  options: CreateOptions;
  origin: Origin;
  /** Every machine of the run, by name. */
  subjects: Map<string, Subject>;
  /** The records as the plan saw them. */
  records: MachineRecord[];
}

export function saltHostOf(workspace: Workspace, site: OpenSite): SaltHost {
  const { spec, minionId, masters, report, signal } = site;
  const pillar = workspace.pillarOf(minionId, signal);
  return { spec, minionId, master: masters[0], report, signal, pillar, host: () => site.host(signal) };
}

/** One machine on its way to being finished: the steps that a cloud machine and an existing host have in common. */
export class Life {
  readonly creation: Creation;
  readonly subject: Subject;
  readonly turn: LockedTurn;
  readonly site: OpenSite;
  readonly record: LockedRecord;
  readonly announce: Announce;
  readonly output: Mapping = {};
  /** This run has begun to change the host or the master. */
  touched = false;
  #keys: Promise<KeyPair> | undefined;

  constructor(creation: Creation, subject: Subject, turn: LockedTurn, site: OpenSite, record: LockedRecord) {
    this.creation = creation;
    this.subject = subject;
    this.turn = turn;
    this.site = site;
    this.record = record;
    const masters = isOwnHead(subject) ? [] : [...site.masters];
    this.announce = announcer(creation.workspace, subject, {
      masters,
      expected: masters.length > 0 && this.level === "ping",
    });
  }

  get level(): ReturnType<typeof levelOf> {
    return levelOf(this.site.spec, this.site.masters.length > 0 || this.subject.head !== undefined);
  }

  /** Starts making the minion's keys, which takes about as long as a login. */
  prepareKeys(): void {
    if (needsKey(this.site.spec) && !this.site.masters.some(({ makesKeys }) => makesKeys))
      this.#newKeys().catch(() => {});
  }

  /** Logs in, and gives the host's state once it is ready for a script. */
  connect(): Promise<HostState> {
    const { site, record, turn } = this;
    return turn.track.step("connect", async () => {
      const { username } = await site.host(turn.signal);
      record.note({ login: site.login.describe(username) });
      await outwaitEarlierRun({ ...site, record });
      const state = await settledState(site);
      // A master that the script has yet to make has no keys to ask about.
      if (isOwnHead(this.subject) && !state.has.has("master-key")) site.masters.length = 0;
      return state;
    });
  }

  async deploy(before: HostState, standing: Standing, replaceKey: boolean): Promise<Outcome> {
    const { site, record, output, announce, turn } = this;
    const { workspace, options } = this.creation;
    const { spec, minionId } = site;
    const deployment: Deployment = {
      ...{ ...site, record, output, announce, before, replaceKey },
      script: await workspace.scripts.get(spec, turn.signal),
      servesItself: isOwnHead(this.subject),
      newKeys: () => abortable(this.#newKeys(), turn.signal),
      opts: workspace.config.opts,
      pillar: workspace.pillarOf(minionId, turn.signal),
    };
    const kwargs = deployArguments(spec, site.login.access().host);
    if (options.showDeployArgs) output.deploy_kwargs = kwargs;
    const onChange = (): void => {
      this.touched = true;
      announce("deploying", "executing deploy script", { kwargs });
    };
    const outcome = await deploy(deployment, { level: this.level, standing, step: turn.track.step, onChange });
    Object.assign(output, { deployed: true, verified: outcome.proof, minion_id: minionId });
    record.note({ minionId, verified: outcome.proof });
    if (outcome.proof !== "none")
      announce("verified", "verified minion", { name: spec.name, id: minionId, verified: outcome.proof });
    return outcome;
  }

  /** Runs the follow-ups that are not done yet. */
  async followUp(): Promise<void> {
    const { site, record, output, turn } = this;
    const { followUps, exports = {} } = record.value;
    await runFollowUps({
      ...saltHostOf(this.creation.workspace, site),
      progress: { followUps, exports },
      save: (progress) => record.save({ ...progress }),
      imports: () => this.#imports(),
      output,
      step: turn.track.step,
    });
  }

  #newKeys(): Promise<KeyPair> {
    const { spec } = this.site;
    this.#keys ??= (async () => suppliedPair(spec, "minion") ?? makeKeyPair(spec.settings.keysize, this.turn.signal))();
    return this.#keys;
  }

  async #imports(subject = this.subject): Promise<Record<string, string>> {
    const { workspace, subjects } = this.creation;
    const values: Record<string, string> = {};
    for (const other of subject.spec.requires.flatMap((name) => subjects.get(name) ?? [])) {
      if (!other.spec.settings.post_deploy.some((step) => step.export)) continue;
      const progress = { followUps: other.record?.followUps ?? [], exports: other.record?.exports ?? {} };
      const plain = {
        ...other,
        head: undefined,
        spec: { ...other.spec, settings: { ...other.spec.settings, make_master: false } },
      };
      const imports = () => this.#imports(other);
      const ask = (site: OpenSite) => exportsOf({ ...saltHostOf(workspace, site), imports }, progress);
      for (const [name, value] of Object.entries(await withSite(workspace, plain, this.turn.signal, ask))) {
        if (Object.hasOwn(values, name) && values[name] !== value) {
          const message = `Several machines that ${subject.name} requires export ${name}. It gets that of ${other.name}.`;
          workspace.report({ type: "warning", machine: subject.name, problem: { code: "export-clash", message } });
        }
        values[name] = value;
      }
    }
    return values;
  }
}
