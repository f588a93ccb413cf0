import type { Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import type { Config, MachineSpec } from "../config/config.js";
import { readTextFile } from "../config/text-file.js";
import { minionIdOf } from "./intent.js";
import { minionConfig, templateContext } from "./salt-files.js";

interface Sources {
  config: Config;
  signal: AbortSignal;
  pillarOf(minionId: string, signal: AbortSignal): () => Promise<Mapping>;
}

/** The machine's user data, read and rendered. Any fault in it is a `ConfigError`. */
export async function userdataOf(sources: Sources, spec: MachineSpec): Promise<string | undefined> {
  const { config, signal } = sources;
  const { userdata, userdata_file: file, userdata_template: renderers } = spec.settings;
  const source = file === undefined ? userdata : readUserdata(file, spec);
  if (source === undefined || !renderers || /^(false|no|off)$/i.test(renderers)) return source;
  const pillar = await sources.pillarOf(minionIdOf(spec), signal)();
  const { vm, minion } = templateContext(spec, config.opts, pillar, minionConfig(spec));
  // As in salt-cloud, `opts` has the machine's settings laid over it, and `grains` comes from there.
  const overlay = { ...(vm as Mapping), pillar };
  return config.render({ source, file: file ?? "userdata", renderers, overlay, variables: { vm, minion } });
}

function readUserdata(file: string, spec: MachineSpec): string {
  const text = readTextFile(file);
  if (text !== undefined && !/[\0\uFFFD]/.test(text)) return text;
  throw new ConfigError({
    code: "bad-userdata",
    at: spec.positionOf("userdata_file"),
    message: `userdata_file cannot be read as text: ${file} ${text === undefined ? "does not exist" : "is not UTF-8"}.`,
    fix: "Name a UTF-8 file.",
  });
}
