import { statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import {
  expandHome,
  Findings,
  inRanges,
  type Mapping,
  needsLogin,
  type Problem,
  settingError,
  userdataSize,
} from "../kit/index.js";
import { type Catalog, Lookup } from "./catalog.js";
import { resolveFields } from "./request.js";
import { getServer, PREFIX } from "./servers.js";
import {
  CONNECTION_KEYS,
  type OpenStackSettings,
  openstackSettings,
  SERVER_KEYS,
  type ServerSpec,
} from "./settings.js";

/** Nova takes 65535 bytes of base64. */
const USERDATA_BYTES = 49_149;
/** With these, one request would not make one server that can be found again. */
const NOT_IN_EXTRA = ["name", "min_count", "max_count", "return_reservation_id", "metadata"];
/** `userdata` like this is meant as a path, and must not be sent as the user data itself. */
const LIKE_A_PATH = /^(?:[.~]{0,2}\/[^\n]*|[\w-]+[./][\w./-]+)$/;

function userdataFile({ settings: { userdata, userdata_file } }: ServerSpec): string | undefined {
  if (userdata_file || !userdata || !/^[^\n\0]{1,255}$/.test(userdata)) return userdata_file;
  const path = expandHome(userdata);
  return statSync(path, { throwIfNoEntry: false })?.isFile() ? path : undefined;
}

/** salt-cloud's other ways to say a thing: settings under `extra`, a path in `userdata`, and `timeout`. */
export function otherSpellings(spec: ServerSpec): Mapping {
  const { extra, timeout } = spec.settings;
  const settings: Mapping = {};
  for (const [written, value] of Object.entries(extra)) {
    const key = written === "key_name" ? "ssh_key_name" : written;
    if (!SERVER_KEYS.includes(key)) continue;
    const { data, error } = openstackSettings.shape[key as keyof OpenStackSettings].safeParse(value);
    if (error)
      throw settingError(spec, ["extra", written], `extra.${written} is not a valid ${key}.`, "Move it out of extra.");
    settings[key] = data;
  }
  const path = userdataFile(spec);
  if (path) settings.userdata_file = path;
  if (timeout && timeout > spec.settings.wait_for_ip_timeout) settings.wait_for_ip_timeout = timeout;
  return settings;
}

function isRange(range: string): boolean {
  try {
    inRanges("::", [range]);
    return true;
  } catch {
    return false;
  }
}

function checkUnused(spec: ServerSpec, found: Findings): void {
  const { boot_from_volume, userdata, userdata_file, ssh_key_file, ssh_key_name, instance_id } = spec.settings;
  for (const key of ["volume_size", "volume_type"].filter((one) => !boot_from_volume && spec.layerOf(one))) {
    found.ignored(key, `${key} has no effect without boot_from_volume.`, "Set boot_from_volume, or remove it.");
  }
  if (ssh_key_file && needsLogin(spec) && !(ssh_key_name || userdata || userdata_file || instance_id)) {
    const message = "With no ssh_key_name, ssh_key_file works only if the image lets it in.";
    found.ignored("ssh_key_file", message, "Set ssh_key_name, or remove ssh_key_file to have a key made.");
  }
}

export async function checkOffline(spec: ServerSpec): Promise<Problem[]> {
  const { settings, provider } = spec;
  const found = new Findings(spec);
  for (const key of CONNECTION_KEYS) {
    if (key === "profile" || isDeepStrictEqual(settings[key], provider.settings[key])) continue;
    const message = `${key} differs from the provider's, which is the one that would be used.`;
    found.ignored(key, message, "Give each project and region a provider of its own.");
  }
  checkUnused(spec, found);
  if (!userdataFile(spec) && LIKE_A_PATH.test(settings.userdata ?? "")) {
    const fix = `Correct the path. A relative one starts at ${process.cwd()}.`;
    found.add("userdata", "missing-file", `userdata names ${settings.userdata}, which is not a file.`, fix);
  }
  if (settings.network && settings.nics) found.bad("nics", "network and nics are both set.", "Keep one.");
  for (const range of settings.ignore_cidr.filter((one) => !isRange(one))) {
    found.bad("ignore_cidr", `"${range}" is no range of addresses.`, "Write it as 10.0.0.0/8.");
  }
  for (const key of NOT_IN_EXTRA.filter((one) => one in settings.extra && settings.extra[one] !== 1)) {
    found.bad("extra", `extra cannot set ${key}.`, key === "metadata" ? "Use meta." : "Remove it.");
  }
  for (const [key, value] of Object.entries(settings.meta)) {
    if (key.startsWith(PREFIX))
      found.bad("meta", `Keys that start with ${PREFIX} are saltern's own.`, `Rename ${key}.`);
    if (!/^[\w:. -]{1,255}$/.test(key) || value.length > 255) {
      found.bad(
        "meta",
        `Nova would refuse the metadata "${key}".`,
        "Keys take letters, digits and - _ : . and values 255 characters.",
      );
    }
  }
  for (const tag of settings.tags.filter((one) => !/^[^,/]{1,60}$/.test(one) || one.startsWith(PREFIX))) {
    found.bad(
      "tags",
      `"${tag}" cannot be a tag.`,
      `A tag has up to 60 characters, no comma or slash, and no ${PREFIX} in front.`,
    );
  }
  const { setting, bytes } = await userdataSize(spec);
  if (bytes > USERDATA_BYTES) found.bad(setting, `The user data has ${bytes} bytes.`, `Nova takes ${USERDATA_BYTES}.`);
  return found.problems;
}

export async function check(catalog: Catalog, spec: ServerSpec, signal: AbortSignal): Promise<Problem[]> {
  const { instance_id } = spec.settings;
  const found = new Findings(spec);
  if (!instance_id) await found.caught(resolveFields(new Lookup(catalog, spec, signal)));
  else if (!(await getServer(catalog.api, instance_id, signal))) {
    found.add(
      "instance_id",
      "unknown-server",
      `The project has no server ${instance_id}.`,
      "Give an id that -Q shows.",
    );
  }
  return [...(await checkOffline(spec)), ...found.problems];
}
