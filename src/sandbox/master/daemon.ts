import { randomBytes } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { createServer, type Server } from "node:net";
import { userInfo } from "node:os";
import { isMapping, type Mapping } from "../../common/data.js";
import { messageOf } from "../../common/errors.js";
import { writeAtomic } from "../../common/files.js";
import { newJid } from "../../common/jid.js";
import type { KeyPair } from "../../common/salt-keys.js";
import { Channel, listen } from "../channel.js";
import { isSignedBy, ownKeys, signText } from "../identity.js";
import { isTargeted, type Job } from "../job.js";
import type { Log } from "../log.js";
import type { Options } from "../options.js";
import { compilePillar, serveRoots } from "../roots.js";
import { rootKeyFile } from "./client.js";
import { type Fire, startEventBus } from "./event-bus.js";
import { KeyDirectory, rotationFile } from "./keys.js";

/** A minion that has proved that it holds its accepted key. */
interface Session {
  id: string;
  publicKey: string;
  grains: Mapping;
  /** Its connection to the publish port. `salt-call` has none. */
  jobs?: Channel;
}

/** What the master knows of one connection to its return port. */
interface Peer {
  channel: Channel;
  challenge?: string;
  session?: Session;
}

/** A job whose publisher waits. `working` is the minions that were sent it, are connected and have not answered. */
interface Waiting {
  publisher: Channel;
  working: Set<Session>;
  overdue: boolean;
}

const secret = (): string => randomBytes(32).toString("base64");

class Master {
  readonly rootKey = secret();
  fire: Fire = () => {};
  readonly #options: Options;
  readonly #pair: KeyPair;
  readonly #keys: KeyDirectory;
  /** By the ticket that lets each onto the publish port. */
  readonly #sessions = new Map<string, Session>();
  /** The grains that each minion last signed in with. */
  readonly #grains = new Map<string, Mapping>();
  readonly #waiting = new Map<string, Waiting>();

  constructor(options: Options, pair: KeyPair) {
    this.#options = options;
    this.#pair = pair;
    this.#keys = new KeyDirectory(options.pki_dir);
    this.#keys.create();
  }

  async serveRequests(channel: Channel): Promise<void> {
    const peer: Peer = { channel };
    for (let request = await channel.receive(); request; request = await channel.receive()) {
      channel.send(await this.#answer(peer, request).catch((error) => ({ error: messageOf(error) })));
    }
  }

  async serveSubscriber(channel: Channel): Promise<void> {
    const session = this.#sessions.get(String((await channel.receive())?.ticket));
    if (!session) return;
    session.jobs = channel;
    channel.send({});
    while (await channel.receive());
    session.jobs = undefined;
    for (const jid of this.#waiting.keys()) this.#settle(jid, session);
  }

  async #answer(peer: Peer, request: Mapping): Promise<object> {
    if (request.cmd === "publish") return this.#publish(peer.channel, request);
    if (request.cmd === "auth") return this.#authenticate(peer, request);
    if (request.cmd === "hello") {
      peer.challenge = secret();
      const signature = signText(`master ${request.challenge}`, this.#pair.privateKey);
      return { publicKey: this.#pair.publicKey, signature, challenge: peer.challenge };
    }
    if (!peer.session) throw new Error("The minion is not authenticated.");
    return this.#answerMinion(peer.session, request);
  }

  #authenticate(peer: Peer, request: Mapping): object {
    const [id, publicKey] = [String(request.id), String(request.publicKey)];
    if (!peer.challenge || !isSignedBy(publicKey, `minion ${peer.challenge}`, String(request.signature))) {
      throw new Error("The minion's private key does not match its public key.");
    }
    const act = this.#keys.admit(id, publicKey, this.#options.auto_accept === true);
    const result = act === "accept" || act === "pend";
    this.fire("salt/auth", { result, act: act === "reject" ? undefined : act, id, pub: publicKey });
    if (act !== "accept") return { act };
    const ticket = secret();
    peer.session = { id, publicKey, grains: isMapping(request.grains) ? request.grains : {} };
    this.#sessions.set(ticket, peer.session);
    this.#grains.set(id, peer.session.grains);
    void peer.channel.closed.then(() => this.#sessions.delete(ticket));
    return { act, ticket, publishPort: this.#options.publish_port };
  }

  async #answerMinion(session: Session, { cmd, ...load }: Mapping): Promise<object> {
    const { id, grains } = session;
    if (cmd === "files") return { files: await serveRoots(this.#options.file_roots)(String(load.path)) };
    if (cmd === "pillar") return { pillar: await compilePillar(this.#options.pillar_roots, id, grains) };
    if (cmd === "started") {
      const role = load.syndic ? "Syndic" : "Minion";
      const data = `${role} ${id} started at ${new Date().toUTCString()}`;
      for (const tag of [`${role.toLowerCase()}_start`, `salt/${role.toLowerCase()}/${id}/start`]) {
        this.fire(tag, { id, cmd: "_minion_event", pretag: null, data, tag });
      }
      return {};
    }
    if (cmd !== "return") throw new Error(`Unknown request: ${cmd}`);
    const jid = String(load.jid);
    this.fire(`salt/job/${jid}/ret/${id}`, { ...load, cmd: "_return", id });
    this.#waiting.get(jid)?.publisher.send({ ...load, id });
    this.#settle(jid, session);
    return {};
  }

  /** As in Salt, a minion whose key is removed gets jobs until a rotation. Salt takes up to a minute over that. */
  #rotateIfAsked(): void {
    if (!existsSync(rotationFile(this.#options))) return;
    rmSync(rotationFile(this.#options), { force: true });
    for (const [ticket, { id, publicKey }] of this.#sessions)
      if (!this.#keys.isAccepted(id, publicKey)) this.#sessions.delete(ticket);
  }

  #publish(publisher: Channel, request: Mapping): object {
    if (request.key !== this.rootKey) throw new Error("Authentication error occurred.");
    this.#rotateIfAsked();
    const job = request.job as Job;
    const sessions = [...this.#sessions.values()].filter((session) => isTargeted(job, session.id, session.grains));
    // As from Salt 3006.26, a grain matches no minion whose grains are not known.
    const matches = (id: string): boolean => isTargeted(job, id, this.#grains.get(id) ?? {});
    const minions = this.#keys.ids("minions").filter(matches);
    if (minions.length === 0) return { minions };
    const jid = job.jid || newJid();
    const missing = job.tgt_type === "list" ? [job.tgt].flat().filter((id) => !minions.includes(id)) : [];
    this.fire(jid, { minions });
    this.fire(`salt/job/${jid}/new`, { ...job, jid, user: userInfo().username, minions, missing });
    const working = new Set(sessions.filter(({ jobs }) => jobs));
    for (const session of working) session.jobs?.send({ ...job, jid });
    if (typeof request.timeoutMs === "number")
      this.#await(jid, { publisher, working, overdue: false }, request.timeoutMs);
    return { jid, minions };
  }

  #await(jid: string, waiting: Waiting, timeoutMs: number): void {
    this.#waiting.set(jid, waiting);
    // Like Salt's `find_job`: past the timeout, only a minion that shows that it is alive is still waited for.
    let heard = new Map<Session, number | undefined>();
    const probe = (): void => {
      waiting.overdue = true;
      for (const [session, bytes] of heard)
        if (session.jobs?.socket.bytesRead === bytes) waiting.working.delete(session);
      heard = new Map([...waiting.working].map((session) => [session, session.jobs?.socket.bytesRead]));
      for (const session of waiting.working) session.jobs?.send({ probe: true });
      timer = setTimeout(probe, 10_000);
      this.#settle(jid);
    };
    let timer = setTimeout(probe, timeoutMs);
    void waiting.publisher.closed.then(() => {
      clearTimeout(timer);
      this.#waiting.delete(jid);
    });
  }

  #settle(jid: string, finished?: Session): void {
    const waiting = this.#waiting.get(jid);
    if (finished) waiting?.working.delete(finished);
    if (waiting?.overdue && waiting.working.size === 0) waiting.publisher.send({ done: true });
  }
}

/** Resolves once the master takes connections. */
export async function startMaster(options: Options, log: Log): Promise<void> {
  const master = new Master(options, await ownKeys(options, "master"));
  const serve = (talk: (channel: Channel) => Promise<void>): Server =>
    createServer((socket) => {
      talk(new Channel(socket))
        .catch((error) => log("error", `Bad request from ${socket.remoteAddress}: ${messageOf(error)}`))
        .finally(() => socket.destroy());
    });
  // The publish port comes first: a second master fails here, before it takes over the first one's files.
  const subscribers = serve((channel) => master.serveSubscriber(channel));
  await listen(subscribers, { host: options.interface, port: options.publish_port });
  await writeAtomic(rootKeyFile(options), master.rootKey, { mode: 0o400 });
  master.fire = await startEventBus(options.sock_dir, log);
  const requests = serve((channel) => master.serveRequests(channel));
  await listen(requests, { host: options.interface, port: options.ret_port });
}
