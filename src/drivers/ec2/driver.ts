import {
  type Action,
  cloudDriver,
  commaList,
  type Driver,
  type DriverContext,
  type DriverFunction,
} from "../kit/index.js";
import { addressIn, loginKeys, loginTo, NO_PUBLIC_ADDRESS_FIX, wantsLoginKey } from "./access.js";
import { ACTIONS } from "./actions.js";
import { attach, detailsOf } from "./attach.js";
import { images, locations, sizes } from "./catalog.js";
import { check } from "./check.js";
import { cleanUp } from "./clean-up.js";
import { checkProvider } from "./client.js";
import { terminate } from "./destroy.js";
import { blocksSuccessor, observe, retag, SETTING_KINDS } from "./edits.js";
import { FUNCTIONS } from "./functions.js";
import { adopt, launch } from "./launch.js";
import { isGone, type Seen, toMachine } from "./machine.js";
import { argumentsFor } from "./operation.js";
import { Region } from "./region.js";
import { DEFAULT_OWNERS } from "./resolve.js";
import { offlineProblems } from "./rules.js";
import type { Ec2Provider, Ec2Settings } from "./settings.js";
import { replaceLabels } from "./tagging.js";
import { labelTags } from "./tags.js";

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
    return work(region).finally(() => region.answers.forget());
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

  return cloudDriver<Ec2Settings, Seen>(provider, {
    title: "EC2",
    noun: "instance",
    account: (signal) => regionAt().accountId(signal),
    locationOf: ({ location }) => location.toLowerCase(),
    locations: async (signal) => Object.keys(await locations(regionAt(), signal)),
    checkOffline: offlineProblems,
    check: (spec, signal) => check(regionAt(spec.settings.location), spec, signal),

    async list(others, signal) {
      const wanted = [...new Set([settings.location, ...others].map((location) => regionAt(location)))];
      const lists = await Promise.all(wanted.map((region) => region.instances({}, signal)));
      // With an endpoint of its own, every location may be the same place. The provider's own comes first, and wins.
      const seen = new Set<string>();
      return lists.flat().filter(({ id }) => !seen.has(id) && seen.add(id));
    },
    get: (id, location, signal) => regionAt(location).instance(id, signal),
    withToken: async (token, location, signal) => (await regionAt(location).byToken.once(token, signal)) ?? [],
    poll: (location) => regionAt(location).byId,
    read: toMachine,
    failure: (instance) => (isGone(instance) ? instance.StateReason?.Message : undefined),

    wantsLoginKey,
    loginKeys: loginKeys(regionAt),
    launchIsIdempotent: true,
    launch: (request) => launch(regionAt(request.spec.settings.location), request),
    adopts: (spec) => spec.settings.instance_id,
    adopt: (instance, request) => adopt(regionAt(instance.location), instance, request),
    setUp: async (id, { announce }) => announce("querying", "querying instance", { instance_id: id }),
    attach: (instance, request) => attach(regionAt(instance.location), instance, request),
    setLabels: (instance, labels, signal) =>
      replaceLabels(regionAt(instance.location), instance, labelTags(labels), signal),
    finish: async (instance, { spec }) => detailsOf(instance, spec),
    address: (machine, spec) => addressIn(machine, spec.settings.ssh_interface),
    noAddressFix: NO_PUBLIC_ADDRESS_FIX,
    keySetting: "private_key",
    login: (machine, spec) => loginTo(regionAt(machine.location), machine, spec),

    removeConfirms: true,
    remove: (instance, removal) =>
      terminate(regionAt(instance.location), instance, removal, settings.rename_on_destroy),
    cleanUp: (removal) => cleanUp(regionAt(removal.location), removal),

    catalog: (kind, signal) =>
      kind === "images" ? images(regionAt(), owners, signal) : { sizes, locations }[kind](regionAt(), signal),
    actions: () => Object.fromEntries(actions),
    functions: {
      ...Object.fromEntries(functions),
      avail_images: async (args, signal) =>
        images(regionAt(), commaList(argumentsFor("avail_images", args), "owner") ?? owners, signal),
    },
    settingKinds: SETTING_KINDS,
    observe: (instance, spec, signal) => observe(regionAt(instance.location), instance, spec, signal),
    retag: (instance, spec, before, signal) => retag(regionAt(instance.location), instance, spec, before, signal),
    blocksSuccessor,
  });
}
