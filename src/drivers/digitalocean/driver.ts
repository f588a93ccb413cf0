import type { Droplet } from "digitalocean-js";
import { cloudDriver, type Driver, type DriverContext, registerSecret } from "../kit/index.js";
import { Account } from "./account.js";
import { dropletActions } from "./actions.js";
import { catalog } from "./catalog.js";
import { check, checkOffline, checkProvider } from "./check.js";
import { cleanUp, remove } from "./destroy.js";
import { createRecords } from "./dns.js";
import { observe, SETTING_KINDS } from "./edits.js";
import { accountFunctions } from "./functions.js";
import { launch } from "./launch.js";
import { loginKeys, wantsLoginKey } from "./login.js";
import { regionSlug, toMachine } from "./machine.js";
import type { DigitalOceanProvider, DigitalOceanSettings } from "./settings.js";
import { changeTags, idTagger, setLabels } from "./tags.js";

const PLAIN_HTTP_ELSEWHERE = /^http:\/\/(?!(localhost|127(\.\d+){3}|\[::1\])([:/]|$))/;

export function digitalOceanDriver(
  provider: DigitalOceanProvider,
  context: DriverContext,
): Driver<DigitalOceanSettings> {
  const { api_root, personal_access_token } = provider.settings;
  const { report } = context;
  registerSecret(personal_access_token);
  checkProvider(provider);
  if (PLAIN_HTTP_ELSEWHERE.test(api_root)) {
    const [message, fix] = ["api_root is plain HTTP, so the token travels unencrypted.", "Use https."];
    report({ type: "warning", problem: { code: "plain-http", at: provider.positionOf("api_root"), message, fix } });
  }
  const account = new Account(provider.settings, report);
  const tagWithId = idTagger(account);
  return cloudDriver<DigitalOceanSettings, Droplet>(provider, {
    title: "DigitalOcean",
    noun: "droplet",
    account: (signal) => account.team(signal),
    locationOf: ({ location }) => regionSlug(location),
    checkOffline,
    check: (spec, signal) => check(account, spec, signal),

    list: (_locations, signal) => account.droplets(signal),
    get: (id, _location, signal) => account.droplet(id, signal),
    withToken: async (token, _location, signal) => (await account.byToken.once(token, signal)) ?? [],
    poll: () => account.byId,
    read: toMachine,
    busy: ({ locked }) => locked,

    wantsLoginKey,
    loginKeys: loginKeys(account),
    launch: (request) => launch(account, request),
    async setUp(id, { resumed, signal }) {
      if (!resumed) await tagWithId(id, signal);
    },
    setLabels: (droplet, labels, signal) => setLabels(account, droplet, labels, signal),
    async finish(droplet, request) {
      await createRecords(account, droplet, request);
      return { ...droplet };
    },
    keySetting: "ssh_key_file",

    remove: (droplet, removal) => remove(account, droplet, removal),
    cleanUp: (removal) => cleanUp(account, removal),

    catalog: (kind, signal) => catalog(account, kind, signal),
    actions: (machines) => dropletActions(account, machines),
    functions: accountFunctions(account, context),
    settingKinds: SETTING_KINDS,
    observe,
    retag: (droplet, { settings }, before, signal) =>
      changeTags(account, droplet, [before.tags ?? []].flat().map(String), settings.tags, signal),
    blocksSuccessor: () => undefined,
  });
}
