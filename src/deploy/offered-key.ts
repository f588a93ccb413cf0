import { SalternError } from "../common/errors.js";
import { fingerprint, sameKey } from "../common/salt-keys.js";
import { seconds, sleep, waitFor } from "../common/wait.js";
import type { KeyState, Master } from "../master/master.js";
import type { HostContext } from "./context.js";
import { keyTaken, mayReplace, refuseRejected } from "./preseed.js";
import { restartMinion } from "./restart.js";
import { verifyHost } from "./verify.js";

/** Salt's default `acceptance_wait_time`: how long a minion whose key is pending sleeps before it asks again. */
const ACCEPTANCE_WAIT_S = 10;

/** The key that a minion was started with just now, and how long its log was before that. */
interface Offer {
  publicKey: string;
  logFrom: number;
}

/** Deals with the keys that make the master deny ours. Tells whether the minion may have been denied already. */
async function makeWay(context: HostContext, master: Master, offer: Offer): Promise<boolean> {
  const { publicKey } = offer;
  const { minionId, record, signal } = context;
  const state = await master.key(minionId, signal);
  refuseRejected(master, minionId, state);
  const isOther = (list: keyof KeyState): boolean => state[list] !== undefined && !sameKey(state[list], publicKey);
  if (state.accepted && isOther("accepted")) {
    if (!mayReplace(record.value, master, state.accepted)) throw await keyTaken(master, minionId, signal);
    // The 3008 line keeps only the first key that it denied.
    if (isOther("denied")) await master.remove(minionId, ["denied"], signal).then(() => restartMinion(context));
    // Ours goes from the denied to the accepted in one step, so that the id is never left with no key.
    await waitForOffer(context, master, offer);
    await master.accept(minionId, publicKey, signal);
  } else if (!isOther("pending")) return sameKey(state.denied, publicKey) && !state.accepted && !state.pending;
  if (isOther("pending")) await master.remove(minionId, ["pending"], signal);
  return true;
}

async function waitForOffer(context: HostContext, master: Master, { publicKey, logFrom }: Offer): Promise<void> {
  const { spec, minionId } = context;
  const timeoutMs = spec.settings.verify_timeout * 1000;
  const over = new AbortController();
  const signal = AbortSignal.any([context.signal, over.signal]);
  const isOffered = async (): Promise<boolean> => {
    const state = await master.key(minionId, signal);
    refuseRejected(master, minionId, state);
    // Our key may be among the denied since before a restart. That is an answer only while another holds its place.
    const held = state.pending ?? state.accepted;
    return held !== undefined && (sameKey(held, publicKey) || sameKey(state.denied, publicKey));
  };
  if (await isOffered()) return;
  // The host can say why no key comes, and often long before the deadline.
  const started = { logFrom, watches: [] };
  const onHost = verifyHost({ ...context, ownMaster: undefined, signal }, { level: "pending", publicKey, started });
  const message = `The minion runs, but has not offered its key to ${master.label} in ${seconds(timeoutMs)}.`;
  const never = new SalternError("key-not-offered", message, {
    fix: `Check that minion.master names the master that master_access reaches. The key is ${fingerprint(publicKey)}`,
  });
  const onMaster = waitFor("the minion's key", isOffered, {
    timeoutMs,
    signal,
    intervalMs: 250,
    onTimeout: () => never,
  });
  try {
    await Promise.race([onMaster, onHost.then(() => onMaster)]);
  } catch (error) {
    if (error === never) await onHost;
    throw error;
  } finally {
    over.abort();
    await Promise.allSettled([onHost, onMaster]);
  }
}

/** Accepts the key, and sits out the minion's sleep, so that the sleep takes nothing from `verify_timeout`. */
async function accept(context: HostContext, master: Master, offer: Offer): Promise<void> {
  const { publicKey } = offer;
  const { spec, minionId, signal } = context;
  const { verify, minion } = spec.settings;
  if (sameKey((await master.key(minionId, signal)).accepted, publicKey)) return;
  await waitForOffer(context, master, offer);
  const watch = await master.watch(minionId, signal);
  const over = new AbortController();
  try {
    await master.accept(minionId, publicKey, signal);
    if (verify === "none" || verify === "pending") return;
    const asleepMs = (Number(minion.acceptance_wait_time) || ACCEPTANCE_WAIT_S) * 1000;
    await Promise.race([watch.started, sleep(asleepMs, AbortSignal.any([signal, over.signal]))]);
  } finally {
    over.abort();
    watch.close();
  }
}

/**
 * To be run once the minion has been started, at every level of `verify`. A master that cannot be given a key accepts
 * the one that the minion offers, if that is exactly ours. A key that ours replaces goes only now, so a script
 * that fails costs it nothing.
 */
export async function acceptOfferedKey(
  context: HostContext,
  publicKey: string | undefined,
  before: { publicKey?: string; logSize: number },
): Promise<void> {
  const { masters, minionId, signal } = context;
  if (!publicKey) return;
  const offer = { publicKey, logFrom: before.logSize };
  const asking = masters.filter(({ takesKeys }) => !takesKeys);
  const wasDenied = await Promise.all(asking.map((master) => makeWay(context, master, offer)));
  // A minion that has been denied does not ask again.
  if (wasDenied.includes(true)) await restartMinion(context);
  await Promise.all(asking.map((master) => accept(context, master, offer)));
  // The host's earlier minion may have asked once more while the script ran.
  const hadOtherKey = before.publicKey !== undefined && !sameKey(before.publicKey, publicKey);
  for (const master of hadOtherKey ? masters : asking.filter((_, index) => wasDenied[index])) {
    const { denied } = await master.key(minionId, signal);
    if (sameKey(denied, before.publicKey) || sameKey(denied, publicKey))
      await master.remove(minionId, ["denied"], signal);
  }
}
