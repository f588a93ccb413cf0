import { type Action, commaList, type Driver, type DriverContext, type DriverFunction, sha256 } from "../kit/index.js";
import { accessTo, wantsLoginKey } from "./access.js";
import { ACTIONS } from "./actions.js";
import { images, locations, sizes } from "./catalog.js";
import { check } from "./check.js";
import { checkProvider } from "./client.js";
import { create } from "./create.js";
import { destroy } from "./destroy.js";
import { FUNCTIONS } from "./functions.js";
import { toMachine } from "./machine.js";
import { argumentsFor } from "./operation.js";
import { Region } from "./region.js";
import { DEFAULT_OWNERS } from "./resolve.js";
import type { Ec2Provider, Ec2Settings } from "./settings.js";
import { setTags } from "./tagging.js";
import { labelTags } from "./tags.js";

function accountOf({ id, role_arn, location, endpoint, service_url }: Ec2Settings): string {
  const identity = JSON.stringify([role_arn ?? id, endpoint ?? service_url]);
  return `ec2:${location.toLowerCase()}:${sha256(identity).slice(0, 16)}`;
}

export function ec2Driver(provider: Ec2Provider, { report }: DriverContext): Driver<Ec2Settings> {
  checkProvider(provider);
  const { settings } = provider;
  const regions = new Map<string, Region>();

  function regionAt(location: string = settings.location): Region {
    const name = location.toLowerCase();
    const region = regions.get(name) ?? new Region(provider, name, report);
    regions.set(name, region);
    return region;
  }

  /** For work that may change what `check` has been told, such as importing a key pair. */
  async function changing<T>(location: string | undefined, work: (region: Region) => Promise<T>): Promise<T> {
    const region = regionAt(location);
    try {
      return await work(region);
    } finally {
      region.answers.forget();
    }
  }

  const actions = Object.entries(ACTIONS).map(([name, act]): [string, Action] => [
    name,
    (machine, args, signal) =>
      changing(machine.location, (region) => act({ region, args: argumentsFor(name, args), signal }, machine)),
  ]);
  const functions = Object.entries(FUNCTIONS).map(([name, run]): [string, DriverFunction] => [
    name,
    (args, signal) => changing(undefined, (region) => run({ region, args: argumentsFor(name, args), signal })),
  ]);
  const owners = settings.owner ?? DEFAULT_OWNERS;

  return {
    account: accountOf(settings),
    check: (spec, signal) => check(regionAt(spec.settings.location), spec, signal),
    async list(others, signal) {
      const wanted = [...new Set([settings.location, ...others].map((location) => regionAt(location)))];
      const lists = wanted.map(async (region) =>
        (await region.instances({}, signal)).map((one) => toMachine(one, region.region)),
      );
      // With an endpoint of its own, every location may be the same place. The provider's own comes first, and wins.
      const seen = new Set<string>();
      return (await Promise.all(lists)).flat().filter(({ id }) => !seen.has(id) && seen.add(id));
    },
    create: (request) => create(regionAt(request.spec.settings.location), request),
    access: (machine, spec) => accessTo(regionAt(machine.location), machine, spec),
    destroy(request) {
      const journalled = request.journal.resources.find(({ data }) => data?.location)?.data?.location;
      const region = regionAt(request.machine?.location ?? journalled ?? request.location);
      return destroy(region, request, settings.rename_on_destroy);
    },
    catalog: (kind, signal) =>
      kind === "images" ? images(regionAt(), owners, signal) : { sizes, locations }[kind](regionAt(), signal),
    actions: Object.fromEntries(actions),
    functions: {
      ...Object.fromEntries(functions),
      avail_images: async (args, signal) =>
        images(regionAt(), commaList(argumentsFor("avail_images", args), "owner") ?? owners, signal),
    },
    async relabel({ id, location }, labels, signal) {
      await setTags(regionAt(location), id, labelTags(labels), signal);
    },
    wantsLoginKey,
    adopts: (spec) => spec.settings.instance_id,
  };
}
