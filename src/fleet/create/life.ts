import type { Mapping } from "../../common/data.js";
import { type KeyPair, makeKeyPair } from "../../common/salt-keys.js";
import { abortable } from "../../common/wait.js";
import { exportsOf, runFollowUps } from "../../deploy/after/index.js";
import { outwaitEarlierRun } from "../../deploy/bootstrap.js";
import type { Deployment } from "../../deploy/context.js";
import { deploy, type Outcome } from "../../deploy/deploy.js";
import type { ExistingMinion } from "../../deploy/existing-minion.js";
import { settledState } from "../../deploy/first-look.js";
import { needsKey } from "../../deploy/intent.js";
import { suppliedPair } from "../../deploy/key-pairs.js";
import type { HostState } from "../../deploy/probe.js";
import type { MachineRecord } from "../../store/record.js";
import type { CreateOptions } from "../api.js";
import type { Origin } from "../machines/new-record.js";
import { type Announce, announcer, deployArguments } from "../machines/salt-events.js";
import { type LockedRecord, progressOf } from "../machines/saved-record.js";
import { levelAt, type OpenSite, saltHostOf, withSite } from "../machines/site.js";
import { isOwnHead, type Subject, withSettings } from "../machines/subject.js";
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
      expected: masters.length > 0 && levelAt(subject, site) === "ping",
    });
  }

  /** Starts making the minion's keys, which takes about as long as a login. */
  prepareKeys(): void {
    if (needsKey(this.site.spec)) this.#newKeys().catch(() => {});
  }

  /** Logs in, and gives the host's state once it is ready for a script. */
  connect(): Promise<HostState> {
    const { site, record, turn } = this;
    return turn.track.step("connect", async () => {
      const { username } = await site.host(turn.signal);
      record.note({ login: site.login.describe(username) });
      await outwaitEarlierRun({ ...site, record });
      const state = await settledState(site, site.login.booting);
      // A master that the script has yet to make has no keys to ask about.
      if (isOwnHead(this.subject) && !state.has.has("master-key")) site.masters.length = 0;
      return state;
    });
  }

  async deploy(before: HostState, existing: ExistingMinion, replaceKey: boolean): Promise<Outcome> {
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
    const level = levelAt(this.subject, site);
    const outcome = await deploy(deployment, { level, existing, step: turn.track.step, onChange });
    Object.assign(output, { deployed: true, verified: outcome.proof, minion_id: minionId });
    record.note({ minionId, verified: outcome.proof });
    if (outcome.proof !== "none")
      announce("verified", "verified minion", { name: spec.name, id: minionId, verified: outcome.proof });
    return outcome;
  }

  /** Runs the follow-ups that are not done yet. */
  async followUp(): Promise<void> {
    const { site, record, output, turn } = this;
    await runFollowUps({
      ...saltHostOf(this.creation.workspace, site),
      progress: progressOf(record.value),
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
      // Opening a master's site as such would close the connection that its minions share.
      const plain = { ...other, head: undefined, spec: withSettings(other.spec, { make_master: false }) };
      const imports = () => this.#imports(other);
      const ask = (site: OpenSite) => exportsOf({ ...saltHostOf(workspace, site), imports }, progressOf(other.record));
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
