import { SalternError } from "../../../common/errors.js";
import { callThrough } from "../../../deploy/remove.js";
import type { SaltifySettings } from "../../../drivers/saltify/index.js";
import type { Step } from "../step.js";

export const wake: Step = {
  name: "wake",
  needed: ({ spec }) => Boolean(spec.settings.wake_on_lan_mac && spec.settings.wol_sender_node),
  async run({ workspace, spec, masters, login, signal }) {
    const { wake_on_lan_mac, wol_sender_node = "", wol_boot_wait } = spec.settings as unknown as SaltifySettings;
    const [master] = [...masters, ...workspace.masters.of(spec)];
    if (!master)
      throw new SalternError("no-master", "Wake-on-LAN goes through a master.", { fix: "Set master_access." });
    await callThrough(master, wol_sender_node, { fun: "network.wol", args: [wake_on_lan_mac] }, signal);
    login.booting = true;
    login.timeout = (spec.settings.ssh_connect_timeout ?? 30) + wol_boot_wait;
  },
};
