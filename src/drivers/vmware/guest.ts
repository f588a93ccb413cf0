// What the guest is told at its first boot: through vSphere's customization, or through cloud-init.

import { isIPv4 } from "node:net";
import { CloudError, type CreateRequest, type Findings, type Mapping, orAbsent, waitFor } from "../kit/index.js";
import type { Finder } from "./placement.js";
import { type AdapterSettings, usesCloudInit, type VmSpec, type VmwareSettings } from "./settings.js";
import { many, TYPE, typed } from "./soap.js";
import type { VCenter } from "./vcenter.js";
import { devicesOf, isAdapter, type Vm } from "./vms.js";

type Adapters = (AdapterSettings | undefined)[];

const SUCCEEDED = "CustomizationSucceeded";
const FAILURES = ["Failed", "LinuxIdentityFailed", "NetworkSetupFailed", "SysprepFailed", "UnknownFailure"];

export const isWindows = (vm: Vm | undefined): boolean => /Windows/.test(vm?.["config.guestFullName"] ?? "");
const bitsOf = (mask: string): string =>
  mask
    .split(".")
    .map((part) => Number(part).toString(2).padStart(8, "0"))
    .join("");

/** Customization reboots the guest under cloud-init, so with that the network goes into the metadata instead. */
export function isCustomized(spec: VmSpec): boolean {
  const { customization, customization_spec, devices, clonefrom, instant_clone } = spec.settings;
  if (!customization || !clonefrom || instant_clone) return false;
  return customization_spec !== undefined || (devices?.network !== undefined && !usesCloudInit(spec));
}

/** A name with dots gives its own domain. */
function hostAndDomain({ name, settings }: VmSpec): [string, string] {
  const [host = name, domain = settings.domain ?? "local"] = name.split(/\.(.+)/);
  return [host, domain];
}

export function checkGuest(spec: VmSpec, found: Findings): void {
  const { devices, dns_servers, customization_spec } = spec.settings;
  found.addresses("dns_servers", dns_servers);
  for (const [label, { ip, subnet_mask, gateway }] of Object.entries(devices?.network ?? {})) {
    const at = (key: string): string[] => ["devices", "network", label, key];
    found.addresses(at("gateway"), gateway);
    if (ip && !isIPv4(ip)) found.bad(at("ip"), `"${ip}" is not an IPv4 address.`, "Put its mask in subnet_mask.");
    if (ip && !(subnet_mask && isIPv4(subnet_mask) && /^1+0*$/.test(bitsOf(subnet_mask)))) {
      found.bad(
        at("subnet_mask"),
        `The address of "${label}" has no valid mask.`,
        "Write subnet_mask like 255.255.255.0.",
      );
    }
  }
  if (!isCustomized(spec) || customization_spec) return;
  if (!/^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/i.test(hostAndDomain(spec)[0])) {
    found.add(
      "name",
      "bad-name",
      `"${spec.name}" cannot be a guest's host name.`,
      "Use letters, digits and dashes, or set customization: false.",
    );
  }
}

function identity(spec: VmSpec, vm: Vm | undefined): Mapping {
  const { win_password, plain_text, win_user_fullname, win_organization_name, win_run_once } = spec.settings;
  const [name, domain] = hostAndDomain(spec);
  const hostName = typed("CustomizationFixedName", { name });
  if (!isWindows(vm)) return typed("CustomizationLinuxPrep", { hostName, domain });
  const password = { value: win_password, plainText: plain_text };
  return typed("CustomizationSysprep", {
    // 85 is Windows's number for GMT.
    guiUnattended: { password, timeZone: 85, autoLogon: true, autoLogonCount: 1 },
    userData: { fullName: win_user_fullname, orgName: win_organization_name, computerName: hostName, productId: "" },
    guiRunOnce: win_run_once.length > 0 ? { commandList: win_run_once } : undefined,
    identification: {},
  });
}

/** The stored specification, or one from the profile. vCenter wants an entry for each adapter, so the others get DHCP. */
export async function customizationFor(
  { vcenter, found, signal }: Finder,
  spec: VmSpec,
  vm: Vm | undefined,
  adapters: Adapters,
): Promise<Mapping | undefined> {
  const { customization_spec: name, dns_servers, domain } = spec.settings;
  if (!isCustomized(spec)) return undefined;
  if (name !== undefined) {
    const ask = () =>
      vcenter
        .ask<{ spec: Mapping }>("customizationSpecManager", "GetCustomizationSpec", { name }, signal)
        .catch(orAbsent);
    const stored = (await vcenter.answers.answer(["customization", name], signal, ask))?.spec;
    if (!stored) {
      const { customizationSpecManager } = await vcenter.service(signal);
      const all = await vcenter.property<{ name: string }[]>(customizationSpecManager, "info", signal);
      found.named("customization_spec", "customization specification", name, all ?? [], (one) => [one.name]);
    }
    return stored;
  }
  if (isWindows(vm) && !spec.settings.win_password)
    found.missing("win_password", "Sysprep needs win_password.", "Add it.");
  const nicSettingMap = adapters.map((adapter) => ({
    adapter: {
      ip: adapter?.ip
        ? typed("CustomizationFixedIp", { ipAddress: adapter.ip })
        : typed("CustomizationDhcpIpGenerator"),
      subnetMask: adapter?.ip ? adapter.subnet_mask : undefined,
      gateway: adapter?.gateway,
      dnsServerList: isWindows(vm) ? dns_servers : undefined,
      dnsDomain: adapter?.domain,
    },
  }));
  return {
    identity: identity(spec, vm),
    globalIPSettings: { dnsSuffixList: domain, dnsServerList: dns_servers },
    nicSettingMap,
  };
}

/** Until it ends, the guest may answer under the template's name and address, and will yet reboot. */
export async function awaitCustomization(
  vcenter: VCenter,
  vm: Vm,
  { spec, signal }: CreateRequest<VmwareSettings>,
): Promise<void> {
  const eventTypeId = [SUCCEEDED, ...FAILURES.map((kind) => `Customization${kind}`)];
  const filter = { entity: { entity: vm.ref, recursion: "self" }, eventTypeId };
  const latest = async () =>
    many<Mapping>(await vcenter.ask<Mapping | undefined>("eventManager", "QueryEvents", { filter }, signal)).sort(
      (a, b) => Number(b.key) - Number(a.key),
    )[0];
  const fix = "The template needs VMware Tools and Perl. See /var/log/vmware-imc in the guest.";
  const onTimeout = () =>
    new CloudError("timeout", `The guest's customization did not end within wait_for_ip_timeout.`, { fix });
  const event = await waitFor("customization", latest, { ...vcenter.waiting(signal, spec.settings), onTimeout });
  if (event[TYPE] === SUCCEEDED) return;
  throw new CloudError(
    "machine-failed",
    `The guest's customization failed: ${event.fullFormattedMessage ?? event[TYPE]}`,
    { fix },
  );
}

/** In cloud-init's version 2 form. Adapters are matched by MAC address, since their names in the guest are not known. */
function networkConfig({ settings: { dns_servers, domain } }: VmSpec, vm: Vm, adapters: Adapters): Mapping {
  const ethernets = devicesOf(vm)
    .filter(isAdapter)
    .map(({ macAddress }, at) => {
      const { ip, subnet_mask = "", gateway = [], domain: own = domain } = adapters[at] ?? {};
      const addressing = ip
        ? {
            addresses: [`${ip}/${bitsOf(subnet_mask).replaceAll("0", "").length}`],
            routes: gateway.map((via) => ({ to: "0.0.0.0/0", via })),
          }
        : { dhcp4: true };
      const nameservers = { addresses: dns_servers, search: many(own) };
      return [`nic${at}`, { match: { macaddress: `${macAddress}`.toLowerCase() }, ...addressing, nameservers }];
    });
  return { version: 2, ethernets: Object.fromEntries(ethernets) };
}

/** The VMX lines that cloud-init's VMware datasource reads. */
export function guestInfo(
  { spec, labels, userdata, loginKey }: CreateRequest<VmwareSettings>,
  vm: Vm,
  adapters: Adapters,
): Record<string, string> {
  const { customization, devices } = spec.settings;
  const metadata = JSON.stringify({
    "instance-id": labels.token,
    "local-hostname": spec.name,
    "public-keys-data": loginKey,
    network: customization && devices?.network && !isCustomized(spec) ? networkConfig(spec, vm, adapters) : undefined,
  });
  const lines = Object.entries({ metadata, userdata }).flatMap(([name, text]) =>
    text === undefined || `guestinfo.${name}` in spec.settings.extra_config
      ? []
      : [
          [`guestinfo.${name}`, Buffer.from(text).toString("base64")],
          [`guestinfo.${name}.encoding`, "base64"],
        ],
  );
  return Object.fromEntries(lines);
}
