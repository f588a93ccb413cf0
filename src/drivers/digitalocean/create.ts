import type { Droplet, DropletRequest } from "digitalocean-js";
import {
  type CloudError,
  ConfigError,
  type CreateRequest,
  entryFor,
  forget,
  lagLeft,
  type Machine,
  SalternError,
  seconds,
} from "../kit/index.js";
import type { Account } from "./account.js";
import { deleteDroplets } from "./destroy.js";
import { dnsNameFor, dnsTags, pointAt, recordEntries } from "./dns.js";
import { type Entry, entries, intent, note } from "./journal.js";
import { lendKey, loginAddress, takeBackKey } from "./login.js";
import { toMachine } from "./machine.js";
import { resolve } from "./resolve.js";
import type { DigitalOceanSettings } from "./settings.js";
import { labelTags } from "./tags.js";

type Request = CreateRequest<DigitalOceanSettings>;

const dnsNameOf = ({ spec: { name, settings } }: Request) =>
  settings.create_dns_record ? dnsNameFor(name, settings) : undefined;

async function dropletRequest(account: Account, request: Request): Promise<DropletRequest & { vpc_uuid?: string }> {
  const { spec, labels, loginKey, journal, signal } = request;
  const { image, size, region, keyIds, problems } = await resolve(account, spec, signal);
  if (!image || !size || !region || problems.length > 0) throw new ConfigError(problems);
  const key = loginKey && { name: `saltern-${labels.token}`, public_key: loginKey };
  const { tags, backups_enabled, ipv6, monitoring, private_networking, vpc_uuid } = spec.settings;
  return {
    name: spec.name,
    size: size.slug,
    image: image.slug || image.id,
    region: region.slug,
    ssh_keys: key ? [...keyIds, await lendKey(account, key, journal, signal)] : keyIds,
    tags: [...tags, ...labelTags(labels), ...dnsTags(dnsNameOf(request))],
    backups: backups_enabled,
    ipv6,
    monitoring,
    private_networking,
    vpc_uuid,
  };
}

/** Gives the id of the token's droplet, and asks for one only if there is none. */
async function launch(account: Account, request: Request): Promise<string> {
  const { labels, resumed, userdata, loginKey, journal, signal } = request;
  const [known] = entries(journal, "droplet");
  if (known) {
    if (await account.droplet(known.id, account.lagging(signal, lagLeft(known, account.consistencyMs))))
      return known.id;
    await forget(journal, known);
  }
  const pending: Entry = { kind: "droplet-request", id: labels.token };
  const patience = (error: CloudError) =>
    loginKey && /invalid key identifiers/i.test(error.message) ? account.consistencyMs : undefined;
  const earlier = entryFor(journal, pending);
  let sent = earlier ? 1 : 0;
  async function make(): Promise<Droplet> {
    const body = await dropletRequest(account, request);
    request.announce("requesting", "requesting instance", JSON.parse(JSON.stringify(body)));
    sent++;
    return account.call({ signal, patience, witness: intent(journal, pending) }, ({ droplets }) =>
      droplets.createNewDroplet({ ...body, user_data: userdata }),
    );
  }
  const find = async () => (await account.byToken.once(labels.token, signal))?.[0];
  const doubtMs = earlier ? account.consistencyMs : resumed ? 0 : undefined;
  const id = `${(await account.makeOnce({ make, find, doubtMs, signal })).id}`;
  await note(journal, { kind: "droplet", id });
  // A request that was given up for lost may yet make a droplet, so its entry stays until that has been looked for.
  if (sent <= 1) await forget(journal, pending);
  return id;
}

async function waitUntilUp(account: Account, { spec, labels, signal }: Request, id: string): Promise<Droplet> {
  const failed = () => new SalternError("machine-vanished", `DigitalOcean took droplet ${id} away before it ran.`);
  const options = account.waiting(signal, spec.settings);
  const started = performance.now();
  let shown = false;
  let lacking = "is not shown";
  function judge(droplet: Droplet | undefined): Droplet | "missing" | false {
    if (!droplet) return (shown || performance.now() - started > account.consistencyMs) && "missing";
    shown = true;
    const machine = toMachine(droplet, {});
    if (machine.phase === "gone") throw failed();
    if (machine.phase === "stopped" && !droplet.locked) {
      throw new SalternError("machine-stopped", `Droplet ${id} is off.`, { fix: "Start it with -a start." });
    }
    if (machine.phase !== "running") lacking = `is ${droplet.status}`;
    else if (!loginAddress(machine, spec)) lacking = `has no ${spec.settings.ssh_interface} address`;
    else if (machine.labels.token !== labels.token) lacking = "does not show its tags";
    else return droplet;
    return false;
  }
  const onTimeout = () =>
    new SalternError("timeout", `After ${seconds(options.timeoutMs)}, droplet ${id} still ${lacking}.`, {
      fix: "wait_for_ip_timeout sets the limit.",
    });
  for (;;) {
    const timeoutMs = options.timeoutMs - (performance.now() - started);
    const verdict = await account.byId.until(`droplet ${id}`, id, judge, { ...options, timeoutMs, onTimeout });
    // A listing can miss a droplet that is there.
    const droplet = verdict === "missing" ? await account.droplet(id, { signal }) : verdict;
    if (!droplet) throw failed();
    if (judge(droplet)) return droplet;
    if (timeoutMs <= 0) throw onTimeout();
  }
}

async function removeTwins(account: Account, { labels, journal, signal }: Request, id: string): Promise<void> {
  for (const pending of entries(journal, "droplet-request")) {
    const all = (await account.byToken.once(labels.token, signal)) ?? [];
    const twins = all.map((droplet) => `${droplet.id}`).filter((other) => other !== id);
    await deleteDroplets(account, twins, 0, signal);
    await forget(journal, pending);
  }
}

export async function create(account: Account, request: Request): Promise<Machine> {
  const { journal, signal } = request;
  const id = await launch(account, request);
  const droplet = await waitUntilUp(account, request, id);
  await removeTwins(account, request, id);
  for (const key of entries(journal, "ssh-key")) await takeBackKey(account, key, request, 0);
  const dns = dnsNameOf(request);
  for (const record of dns ? recordEntries(dns, droplet) : []) await pointAt(account, record, journal, signal);
  return toMachine(droplet, { ...droplet });
}
