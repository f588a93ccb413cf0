// The uploads of a deploy, and the command that runs its script.
import { posix } from "node:path";
import type { MachineSpec } from "../../../config/config.js";
import type { Upload } from "../../../ssh/host.js";
import { quote, sh } from "../../../ssh/quote.js";
import { layoutOf } from "../../layout.js";
import type { HostAccess, ScriptCall, Staging } from "../platform.js";
import { makePrivateFolder } from "./commands.js";
import { backUp } from "./files.js";
import { interpreterOf } from "./interpreter.js";
import { controlScript } from "./services.js";
import { asRoot, FIND_SALT } from "./shell.js";

const [SCRIPT, WRAPPER, APT_CONFIG] = ["deploy.sh", "environ-deploy-wrapper.sh", "apt.conf"];

/** A pin that stayed after a failure would have the next `apt upgrade` install a version that nobody has verified. */
function setPinAside(dir: string): string {
  const [pin, aside] = ["/etc/apt/preferences.d/salt-pin-1001", posix.join(dir, "apt-pin")];
  const putBack = sh`[ $? = 0 ] || { rm -f ${pin}; [ ! -f ${aside} ] || mv ${aside} ${pin}; }`;
  return sh`[ ! -f ${pin} ] || mv ${pin} ${aside}; trap ${putBack} EXIT`;
}

/** salt-cloud's command line. `script_args` and `deploy_command` are the user's own shell text. */
function commandLine({ settings }: MachineSpec, dir: string, call: ScriptCall): string {
  const path = posix.join(dir, SCRIPT);
  const rest = [sh`${call.flags}`, settings.script_args?.trim(), sh`${call.installType}`].filter(Boolean);
  const before = [
    // Without this, apt refuses a downgrade when it is told to ask no questions.
    ...(call.downgrade ? [sh`export APT_CONFIG=${posix.join(dir, APT_CONFIG)}`] : []),
    ...(call.unpin ? [setPinAside(dir)] : []),
  ];
  if (settings.deploy_command) return [...before, [settings.deploy_command.trim(), ...rest].join(" ")].join("\n");
  // On a noexec file system the script is given to its interpreter.
  const choose = sh`if [ -x ${path} ]; then set -- ${path}; else set -- ${interpreterOf(call.content)} ${path}; fi`;
  return [...before, choose, ['"$@"', ...rest].join(" ")].join("\n");
}

function environmentWrapper(variables: Record<string, string>, command: string): string {
  const exports = Object.entries(variables).map(([name, value]) => `export ${name}=${quote(value)}`);
  return ["#!/bin/sh", ...exports, command, ""].join("\n");
}

/** A file in a subfolder is named for a minion, whatever that ends in. */
function modeOf(name: string): number {
  if (name.includes("/")) return 0o644;
  return name.endsWith(".pem") ? 0o600 : name.endsWith(".sh") ? 0o700 : 0o644;
}

/** Shell text for before and after the upload. The login user gets the files, and the folders that are new. */
function ownership(files: Upload[], username: string): { before: string[]; after: string[] } {
  const folders = [...new Set(files.map(({ path }) => posix.dirname(path)))];
  const give = (path: string): string => sh`[ "$(id -u)" != 0 ] || chown -h ${username} -- ${path}`;
  return {
    before: folders.map((dir) => `${sh`if [ ! -d ${dir} ]; then (umask 022 && mkdir -p -- ${dir})`}; ${give(dir)}; fi`),
    after: username === "root" ? [] : files.map(({ path }) => give(path)),
  };
}

export async function stage(access: HostAccess, staging: Staging): Promise<string> {
  const { spec, signal } = access;
  const { dir, script, mapped = [], copies = [], backup, remove = [], services = [] } = staging;
  const { script_env } = spec.settings;
  const command = commandLine(spec, dir, script);
  const files = {
    ...staging.files,
    [SCRIPT]: script.content,
    [WRAPPER]: script_env && environmentWrapper(script_env, command),
    [APT_CONFIG]: script.downgrade ? 'APT::Get::allow-downgrades "true";\n' : undefined,
  };
  const uploads = Object.entries(files).flatMap(([name, content]): Upload[] =>
    content === undefined ? [] : [{ path: posix.join(dir, name), mode: modeOf(name), content }],
  );
  const host = await access.host(signal);
  const owner = ownership(mapped, host.username);
  await host.upload([...uploads, ...mapped], {
    ...asRoot(access, "the deploy files"),
    before: [makePrivateFolder(dir), ...owner.before].join("\n"),
    after: [
      ...owner.after,
      ...copies.map((path) => sh`[ ! -f ${path} ] || cp -p ${path} ${dir} || exit`),
      backup ? backUp(backup) : "",
      remove.length > 0 ? sh`rm -f ${remove}` : "",
      services.length > 0 ? `(${FIND_SALT}\n${controlScript(layoutOf(spec), ...services)}\n) || :` : "",
      ":",
    ].join("\n"),
  });
  return script_env ? sh`sh ${posix.join(dir, WRAPPER)}` : command;
}
