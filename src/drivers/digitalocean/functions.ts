import type { DomainRecordTypes } from "digitalocean-js";
import {
  badArgument,
  byName,
  CloudError,
  type DriverContext,
  type DriverFunction,
  type Mapping,
  orAbsent,
  publicKeyFile,
  required,
} from "../kit/index.js";
import type { Account } from "./account.js";
import { allKeys, allSizes } from "./catalog.js";
import { addRecord } from "./dns.js";
import { addKey } from "./login.js";
import { asPythonText } from "./machine.js";
import { reservedIpFunctions } from "./reserved-ips.js";
import { segment } from "./services.js";

const rounded = (price: number): number => Number(price.toFixed(8));

export function accountFunctions(account: Account, context: DriverContext): Record<string, DriverFunction> {
  async function createKey(name: string, public_key: string, signal: AbortSignal): Promise<Mapping> {
    if (public_key.includes("PRIVATE KEY")) throw badArgument("That is a private key.", "Give its public half.");
    return { ssh_key: await addKey(account, { name, public_key }, { signal }) };
  }

  const functions: Record<string, DriverFunction> = {
    list_keypairs: async (_args, signal) => byName(await allKeys(account, signal), asPythonText),
    async show_keypair(args, signal) {
      const { keyname } = required(args, "keyname");
      const found = (await allKeys(account, signal)).filter(({ name }) => name === keyname);
      if (found.length === 1) return { ssh_key: found[0] };
      const message = `The account has ${found.length || "no"} SSH keys called "${keyname}".`;
      throw new CloudError(found.length > 0 ? "ambiguous-name" : "not-in-cloud", message, {
        fix: "-f list_keypairs shows them all.",
      });
    },
    async import_keypair(args, signal) {
      const { keyname, file } = required(args, "keyname", "file");
      return createKey(keyname, await publicKeyFile(file), signal);
    },
    async create_key(args, signal) {
      const { name, public_key } = required(args, "name", "public_key");
      return createKey(name, public_key, signal);
    },
    async remove_key(args, signal) {
      const id = segment(required(args, "id").id);
      // Looked for first, so that "not found" afterwards can only mean that a lost attempt worked.
      await account.call({ signal }, ({ keys }) => keys.getExistingKey(id));
      await account.call({ signal }, ({ keys }) => keys.deleteKey(id)).catch(orAbsent);
      return true;
    },
    async post_dns_record(args, signal) {
      const given = required(args, "dns_domain", "name", "record_type", "record_data");
      const type = given.record_type.toUpperCase() as DomainRecordTypes;
      const record = { type, name: given.name, data: given.record_data };
      return { domain_record: await addRecord(account, given.dns_domain, record, { signal }) };
    },
    async show_pricing(args, signal) {
      const { profile } = required(args, "profile");
      if (!context.profiles.includes(profile)) throw badArgument(`This provider has no profile "${profile}".`);
      const slug = `${(await context.profile(profile)).settings.size ?? ""}`.toLowerCase();
      const size = (await allSizes(account, signal)).find((one) => one.slug === slug);
      if (!size) throw badArgument(`DigitalOcean has no size "${slug}", which profile "${profile}" asks for.`);
      const hours = (count: number): number => rounded(size.price_hourly * count);
      const prices = { per_hour: hours(1), per_day: hours(24), per_week: hours(24 * 7), per_year: hours(24 * 7 * 52) };
      return { [profile]: { ...prices, per_month: size.price_monthly } };
    },
    ...reservedIpFunctions(account, "reserved_ip"),
    ...reservedIpFunctions(account, "floating_ip"),
  };

  // A function may change what `check` has been told, by adding a key, say.
  const forgetting = ([name, run]: [string, DriverFunction]): [string, DriverFunction] => [
    name,
    (args, signal) => run(args, signal).finally(() => account.answers.forget()),
  ];
  return Object.fromEntries(Object.entries(functions).map(forgetting));
}
