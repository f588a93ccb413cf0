import type { SshKey } from "digitalocean-js";
import { type LoginKeys, md5Fingerprint, needsLogin, orAbsent } from "../kit/index.js";
import type { Account, CallOptions } from "./account.js";
import type { DropletSpec } from "./settings.js";

export function keyNames({ settings: { ssh_key_name, ssh_key_names } }: DropletSpec): string[] {
  return [...new Set(ssh_key_name ? [ssh_key_name, ...ssh_key_names] : ssh_key_names)];
}

export function wantsLoginKey(spec: DropletSpec): boolean {
  return needsLogin(spec) && keyNames(spec).length === 0 && !(spec.settings.ssh_key_file || spec.settings.key_filename);
}

/** DigitalOcean knows a key by its fingerprint, so it can be found even if the reply to adding it is lost. */
export function addKey(account: Account, key: SshKey, options: CallOptions, doubtMs?: number): Promise<SshKey> {
  const { signal } = options;
  return account.makeOnce({
    signal,
    doubtMs,
    make: () => account.call(options, ({ keys }) => keys.createNewKey(key)),
    find: () =>
      account.call({ signal }, ({ keys }) => keys.getExistingKey(md5Fingerprint(key.public_key))).catch(orAbsent),
  });
}

export const loginKeyName = (token: string): string => `saltern-${token}`;

/** Nothing documents when a droplet reads its keys, so they stay until the first login. */
export function loginKeys(account: Account): LoginKeys {
  return {
    kind: "ssh-key",
    idOf: md5Fingerprint,
    async add({ publicKey, token, inDoubt, intent, signal }) {
      const key = { name: loginKeyName(token), public_key: publicKey };
      await addKey(account, key, { signal, intent }, inDoubt ? account.consistencyMs : undefined);
    },
    async remove({ id, lagMs, signal }) {
      await account.call(account.lagging(signal, lagMs), ({ keys }) => keys.deleteKey(id)).catch(orAbsent);
    },
  };
}
