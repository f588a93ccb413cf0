import * as z from "zod";
import { duration, flag, text } from "../../config/kinds.js";
import type { Driver, DriverContext, DriverDefinition } from "../driver.js";
import { saltifiedMachine } from "./machine.js";

const settings = z.object({
  remove_config_on_destroy: flag("On destroy, disable the minion and remove its configuration and keys.").default(true),
  shutdown_on_destroy: flag("On destroy, also power the host off.").default(false),
  salt_host: text("The address at which minions reach this host, if it is a master. Default: `ssh_host`.").optional(),
  wake_on_lan_mac: text("Wake the host with this MAC address before logging in.").optional(),
  wol_sender_node: text("The minion that sends the wake-on-LAN packet.").optional(),
  wol_boot_wait: duration("How long a woken host may take to answer, beyond `ssh_connect_timeout`.").default(30),
});

export type SaltifySettings = z.output<typeof settings>;

const check: NonNullable<Driver<SaltifySettings>["checkOffline"]> = async (spec) => {
  const { wake_on_lan_mac, wol_sender_node } = spec.settings;
  if (!wake_on_lan_mac || wol_sender_node) return [];
  return [
    {
      code: "missing-setting",
      at: spec.positionOf("wake_on_lan_mac"),
      message: "wake_on_lan_mac needs a minion to send the packet.",
      fix: "Set wol_sender_node to a minion on the host's network.",
    },
  ];
};

/** Its hosts exist already, so its machines are our records of them, and it has nothing to make or delete. */
function saltifyDriver(alias: string, context: DriverContext): Driver<SaltifySettings> {
  return {
    account: `saltify:${alias}`,
    check,
    checkOffline: check,
    list: (_locations, signal) => context.recorded(signal),
    async create({ spec, labels }) {
      return saltifiedMachine(spec.name, labels, [spec.settings.ssh_host ?? spec.name]);
    },
    access(machine, spec) {
      const host = spec.settings.ssh_host ?? machine.name;
      return { host, usernames: [], saltAddress: spec.settings.salt_host ?? host };
    },
    destroy: async () => ({ output: {}, leftBehind: [] }),
    catalog: async (kind) => (kind === "images" ? { Profiles: context.profiles } : {}),
    actions: {},
    settingKinds: { fixed: [], tags: [] },
    functions: {},
  };
}

export default {
  name: "saltify",
  settings,
  existingHosts: true,
  open: async (provider, context) => saltifyDriver(provider.alias, context),
} satisfies DriverDefinition<typeof settings>;
