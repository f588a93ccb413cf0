import { isIPv4 } from "node:net";
import type { Action, Droplet, FloatingIP } from "digitalocean-js";
import {
  type Arguments,
  badArgument,
  type DriverFunction,
  keyedBy,
  type Mapping,
  orAbsent,
  refuseOthers,
  required,
  waitFor,
  wholeNumber,
} from "../kit/index.js";
import { type Account, completed } from "./account.js";
import { type ActionRequest, startAction } from "./actions.js";
import { addressesOf } from "./machine.js";

type ReservedIp = FloatingIP & { locked?: boolean };

const show = (account: Account, path: string, signal: AbortSignal, lagMs = 0): Promise<ReservedIp> =>
  account.fetch("GET", path, "reserved_ip", account.lagging(signal, lagMs));

/** A droplet has one public IPv4 address of its own. A reserved IP is listed beside it, with nothing to tell them apart. */
export async function reservedIpsOf(account: Account, droplet: Droplet, signal: AbortSignal): Promise<string[]> {
  const addresses = addressesOf(droplet, "public").filter((address) => isIPv4(address));
  if (addresses.length < 2) return [];
  const ask = (ip: string) => show(account, `/reserved_ips/${ip}`, signal).catch(orAbsent);
  return (await Promise.all(addresses.map(ask))).flatMap((reserved) => reserved?.ip ?? []);
}

/** DigitalOcean renamed floating IPs. Each set of functions takes and gives its own word; both use today's API. */
export function reservedIpFunctions(
  account: Account,
  word: "reserved_ip" | "floating_ip",
): Record<string, DriverFunction> {
  function pathOf(args: Arguments): string {
    const address = required(args, word)[word];
    if (!isIPv4(address)) throw badArgument(`${word} must be an IPv4 address, not "${address}".`);
    return `/reserved_ips/${address}`;
  }

  const list = (signal: AbortSignal) =>
    account.fetch<ReservedIp[]>("GET", "/reserved_ips", "reserved_ips", { signal, pages: "reserved_ips" });

  /** The actions of some reserved IPs never show, so then the address itself tells whether it has moved. */
  async function act(args: Arguments, body: ActionRequest, signal: AbortSignal): Promise<Mapping> {
    const [path, subject] = [pathOf(args), `${body.type} ${args[word]}`];
    async function ifMoved(action: Partial<Action>): Promise<Action | undefined> {
      const { locked, droplet } = await show(account, path, signal);
      return !locked && droplet?.id === body.droplet_id ? ({ ...action, status: "completed" } as Action) : undefined;
    }
    const started = await startAction(account, `${path}/actions`, body, signal, () =>
      ifMoved({ type: `${body.type}_ip` }),
    );
    async function done(): Promise<Action | undefined> {
      const shown = await account
        .call({ signal }, ({ actions }) => actions.getExistingAction(started.id))
        .catch(orAbsent);
      return shown ? completed(shown, subject) : ifMoved(started);
    }
    return {
      action:
        completed(started, subject) ?? (await waitFor(`DigitalOcean to ${subject}`, done, account.waiting(signal))),
    };
  }

  async function create(args: Arguments, signal: AbortSignal): Promise<Mapping> {
    refuseOthers(args, ["droplet_id", "region"]);
    const [droplet_id, region] = [wholeNumber(args, "droplet_id"), args.region];
    if (droplet_id === undefined && !region) throw badArgument("This needs droplet_id=ID or region=SLUG.");
    const body = droplet_id === undefined ? { region } : { droplet_id };
    const fits = (one: ReservedIp) =>
      droplet_id === undefined ? one.region.slug === region && !one.droplet : one.droplet?.id === droplet_id;
    const before = new Set((await list(signal)).map(({ ip }) => ip));
    const { ip } = await account.makeOnce({
      signal,
      make: () => account.fetch<ReservedIp>("POST", "/reserved_ips", "reserved_ip", { signal, body }),
      find: async () => (await list(signal)).find((one) => !before.has(one.ip) && fits(one)),
    });
    const ready = async () => {
      const now = await show(account, `/reserved_ips/${ip}`, signal, account.consistencyMs);
      return !now.locked && (droplet_id === undefined || fits(now)) && now;
    };
    return { [word]: await waitFor(`${ip}, which is reserved, to be ready`, ready, account.waiting(signal)) };
  }

  return {
    [`list_${word}s`]: async (_args, signal) => keyedBy(await list(signal), ({ ip }) => ip),
    [`show_${word}`]: async (args, signal) => ({ [word]: await show(account, pathOf(args), signal) }),
    [`create_${word}`]: create,
    async [`delete_${word}`](args: Arguments, signal: AbortSignal) {
      // Looked for first, so that "not found" afterwards can only mean that a lost attempt worked.
      await show(account, pathOf(args), signal);
      await account.send("DELETE", pathOf(args), { signal }).catch(orAbsent);
      return true;
    },
    async [`assign_${word}`](args: Arguments, signal: AbortSignal) {
      required(args, word, "droplet_id");
      return act(args, { type: "assign", droplet_id: wholeNumber(args, "droplet_id") }, signal);
    },
    [`unassign_${word}`]: (args, signal) => act(args, { type: "unassign" }, signal),
  };
}
