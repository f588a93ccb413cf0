import { readFile } from "node:fs/promises";
import { ConfigError, messageOf } from "../../common/errors.js";
import type { MachineSpec } from "../../config/config.js";
import { minionIdOf } from "../../deploy/intent.js";
import { minionConfig, templateContext } from "../../deploy/salt-files.js";
import type { Workspace } from "../workspace.js";

/** The machine's user data, read and rendered. Any fault in it is a `ConfigError`. */
export async function userdataOf(workspace: Workspace, spec: MachineSpec): Promise<string | undefined> {
  const { userdata, userdata_file: file, userdata_template: renderer } = spec.settings;
  const fault = (setting: string, message: string, fix: string): ConfigError =>
    new ConfigError({ code: "bad-userdata", at: spec.positionOf(setting), message, fix });
  const read = (path: string): Promise<string> =>
    readFile(path)
      .then((bytes) => new TextDecoder("utf-8", { fatal: true }).decode(bytes))
      .catch((error) => {
        throw fault(
          "userdata_file",
          `userdata_file cannot be read as text: ${messageOf(error)}.`,
          "Name a UTF-8 file.",
        );
      });
  const text = file === undefined ? userdata : await read(file);
  if (text === undefined || !renderer || /^(false|no|off)$/i.test(renderer)) return text;
  if (renderer !== "jinja") {
    throw fault(
      "userdata_template",
      `User data cannot be rendered by "${renderer}".`,
      "Use jinja, or remove the setting.",
    );
  }
  const pillar = await workspace.pillarOf(minionIdOf(spec), workspace.signal)();
  const context = templateContext(spec, workspace.config.opts, pillar, minionConfig(spec));
  const { renderTemplate } = await import("../../config/jinja/render.js");
  return renderTemplate(text, { file: file ?? "userdata", context }).text;
}
