import { type Driver, type DriverContext, registerSecret, sha256 } from "../kit/index.js";
import { Account } from "./account.js";
import { dropletActions } from "./actions.js";
import { catalog } from "./catalog.js";
import { check, checkProvider } from "./check.js";
import { create } from "./create.js";
import { destroy } from "./destroy.js";
import { accountFunctions } from "./functions.js";
import { accessTo, wantsLoginKey } from "./login.js";
import { toMachine } from "./machine.js";
import type { DigitalOceanProvider, DigitalOceanSettings } from "./settings.js";

const PLAIN_HTTP_ELSEWHERE = /^http:\/\/(?!(localhost|127(\.\d+){3}|\[::1\])([:/]|$))/;

export function digitalOceanDriver(
  provider: DigitalOceanProvider,
  context: DriverContext,
): Driver<DigitalOceanSettings> {
  const { api_root, personal_access_token } = provider.settings;
  registerSecret(personal_access_token);
  checkProvider(provider);
  if (PLAIN_HTTP_ELSEWHERE.test(api_root)) {
    const [message, fix] = ["api_root is plain HTTP, so the token travels unencrypted.", "Use https."];
    context.report({
      type: "warning",
      problem: { code: "plain-http", at: provider.positionOf("api_root"), message, fix },
    });
  }
  const account = new Account(provider.settings, context.report);
  const identity = JSON.stringify([api_root.replace(/\/+$/, ""), personal_access_token.trim()]);
  return {
    account: `digitalocean:${sha256(identity).slice(0, 16)}`,
    check: (spec, signal) => check(account, spec, signal),
    list: async (_locations, signal) => (await account.droplets(signal)).map((droplet) => toMachine(droplet)),
    create: (request) => create(account, request),
    access: accessTo,
    destroy: (request) => destroy(account, request),
    catalog: (kind, signal) => catalog(account, kind, signal),
    actions: dropletActions(account),
    functions: accountFunctions(account, context),
    wantsLoginKey,
  };
}
