import { setTimeout as pause } from "node:timers/promises";
import type { Mapping } from "../../common/data.js";
import { codeOf, messageOf } from "../../common/errors.js";
import type { KeyPair } from "../../common/salt-keys.js";
import { Channel } from "../channel.js";
import { Exit } from "../exit.js";
import { ownKeys } from "../identity.js";
import type { Log } from "../log.js";
import { isMasterless, loadOptions, MASTERS_CHOICE, type Options } from "../options.js";
import { callFunction } from "./functions.js";
import { localMinion, type Minion } from "./minion.js";
import { type Address, mastersOf, PENDING, REJECTED, servedBy, signIn } from "./sign-in.js";

interface Link {
  minion: Minion;
  pair: KeyPair;
  master: Address;
  log: Log;
  /** Signs in and subscribes, but runs no job. */
  syndic?: boolean;
}

const RECONNECT_MS = 500;

async function runJob({ minion, log }: Link, requests: Channel, { jid, fun, arg }: Mapping): Promise<void> {
  log("info", `Executing command ${fun} with jid ${jid}`);
  const { value, retcode, fault } = await callFunction(servedBy(requests, minion), String(fun), arg as unknown[]);
  const load = { jid, fun, fun_args: arg, return: value, retcode, success: !fault && retcode === 0 };
  await requests.request({ cmd: "return", ...load });
}

async function takeJobs(link: Link, requests: Channel, ticket: string, namedPort: number): Promise<void> {
  const { publish_port } = link.minion.options;
  const jobs = await Channel.open(link.master.host, publish_port === MASTERS_CHOICE ? namedPort : publish_port);
  void requests.closed.then(() => jobs.close());
  await jobs.request({ ticket });
  await requests.request({ cmd: "started", syndic: link.syndic });
  link.log("info", "Minion is ready to receive requests!");
  for (let job = await jobs.receive(); job; job = await jobs.receive()) {
    if (job.probe) jobs.send({});
    else if (!link.syndic)
      runJob(link, requests, job).catch((error) => link.log("error", `A return was lost: ${messageOf(error)}`));
  }
}

/** One connection's life. It stays open while the key is pending or refused, as Salt's does. */
async function serveConnection(link: Link, requests: Channel): Promise<void> {
  const wait = Number(link.minion.options.acceptance_wait_time ?? 1);
  for (;;) {
    const admission = await signIn(requests, link.minion, link.pair);
    if (admission.act === "accept") return takeJobs(link, requests, admission.ticket, admission.publishPort);
    if (admission.act === "pend") {
      link.log("error", `${PENDING}, this salt minion will wait for ${wait} seconds before it tries again`);
    } else {
      link.log("critical", REJECTED);
      if (!link.minion.options.rejected_retry) return new Promise(() => {});
    }
    await pause(wait * 1000);
  }
}

async function reach({ host, port }: Address): Promise<Channel> {
  try {
    return await Channel.open(host, port);
  } catch (error) {
    if (["ENOTFOUND", "EAI_AGAIN"].includes(codeOf(error) ?? "")) {
      throw new Error(`Master hostname: '${host}' not found or not responsive. Retrying`);
    }
    throw new Error(`Error while bringing up minion. Is master at ${host} responding? (${messageOf(error)})`);
  }
}

async function stayConnected(link: Link): Promise<never> {
  for (let lastFault: string | undefined; ; await pause(RECONNECT_MS)) {
    try {
      const requests = await reach(link.master);
      await serveConnection(link, requests).finally(() => requests.close());
      lastFault = undefined;
    } catch (error) {
      if (error instanceof Exit) throw error;
      if (messageOf(error) !== lastFault) link.log("error", messageOf(error));
      lastFault = messageOf(error);
    }
  }
}

/** As in Salt, a syndic is known above by its minion's id and key. `below` is its own master's configuration. */
export async function runSyndic(below: Options, log: Log): Promise<void> {
  const own = loadOptions("minion", below.config_dir);
  const master_port = Number(below.syndic_master_port ?? own.master_port);
  const minion = localMinion({
    ...own,
    master: below.syndic_master,
    master_port,
    master_finger: below.syndic_finger ?? own.master_finger,
  });
  const pair = await ownKeys(own, "minion");
  log("warning", "The stand-in's syndic signs in to its master, but relays no jobs.");
  await Promise.all(
    mastersOf(minion.options).map((master) => stayConnected({ minion, pair, master, log, syndic: true })),
  );
}

/** Serves every master at once, and ends only on a fault that Salt too takes as fatal. */
export async function runMinion(options: Options, log: Log): Promise<void> {
  const minion = localMinion(options);
  if (isMasterless(options)) return;
  const pair = await ownKeys(options, "minion");
  await Promise.all(mastersOf(options).map((master) => stayConnected({ minion, pair, master, log })));
}
