import type { Droplet, Network } from "digitalocean-js";
import { isMapping, type Machine, type Mapping, type ShownMachine, type StoredLabels } from "../kit/index.js";
import { labelsOf } from "./tags.js";

const PHASES: Record<string, Machine["phase"]> = { active: "running", off: "stopped", archive: "gone" };
const CITIES = new Map(
  Object.entries({
    ...{ Amsterdam: "ams", Atlanta: "atl", Bangalore: "blr", Frankfurt: "fra", London: "lon", "New York": "nyc" },
    ...{ "San Francisco": "sfo", Singapore: "sgp", Sydney: "syd", Toronto: "tor" },
  }),
);

function pythonLiteral(value: unknown): string {
  if (typeof value === "string") {
    const inner = JSON.stringify(value).slice(1, -1).replaceAll('\\"', '"');
    return value.includes("'") && !value.includes('"') ? `"${inner}"` : `'${inner.replaceAll("'", "\\'")}'`;
  }
  if (Array.isArray(value)) return `[${value.map(pythonLiteral).join(", ")}]`;
  if (!isMapping(value)) return { true: "True", false: "False", null: "None" }[`${value}`] ?? `${value}`;
  const pairs = Object.entries(value).map((pair) => pair.map(pythonLiteral).join(": "));
  return `{${pairs.join(", ")}}`;
}

/** salt-cloud shows most of DigitalOcean's things with each value as Python prints it. */
export function asPythonText(thing: object): Mapping {
  const shown = (value: unknown) => (value === null || typeof value === "string" ? value : pythonLiteral(value));
  return Object.fromEntries(Object.entries(thing).map(([key, value]) => [key, shown(value)]));
}

/** IPv4 first. */
export function addressesOf({ networks }: Droplet, type: "public" | "private"): string[] {
  const all: Network[] = [...(networks?.v4 ?? []), ...(networks?.v6 ?? [])];
  return all.filter((network) => network.type === type).map(({ ip_address }) => ip_address);
}

/** A region's slug, from that or from its full name, such as `New York 3`. */
export function regionSlug(location = ""): string | undefined {
  if (/^[a-z]{3}\d+$/i.test(location)) return location.toLowerCase();
  const [, city = "", number] = /^(.+) (\d+)$/.exec(location) ?? [];
  return CITIES.has(city) ? `${CITIES.get(city)}${number}` : undefined;
}

/** The label `id` may be a range of ids, shared by droplets that were launched together. */
function storedLabels({ id, tags }: Droplet): StoredLabels {
  const labels = labelsOf(tags);
  const [, first, last] = /^(\d+)-(\d+)$/.exec(labels.id ?? "") ?? [];
  return id >= Number(first) && id <= Number(last) ? { ...labels, id: `${id}` } : labels;
}

export function toMachine(droplet: Droplet): ShownMachine {
  const { id, name, status } = droplet;
  const [publicIps, privateIps] = [addressesOf(droplet, "public"), addressesOf(droplet, "private")];
  return {
    id: `${id}`,
    name,
    phase: PHASES[status] ?? "starting",
    location: droplet.region?.slug,
    publicIps,
    privateIps,
    labels: storedLabels(droplet),
    summary: {
      id,
      image: droplet.image?.name ?? "",
      name,
      private_ips: privateIps,
      public_ips: publicIps,
      size: droplet.size_slug,
      state: status,
    },
    // Costly to make, and a wait reads each droplet in each round without looking at it.
    get details() {
      return asPythonText(droplet);
    },
  };
}
