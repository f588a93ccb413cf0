import { readFileSync, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { Mapping } from "../common/data.js";
import { sha256 } from "../common/digest.js";
import { ConfigError, messageOf } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { expandHome } from "../common/files.js";
import type { Config, MachineSpec } from "../config/config.js";
import { bootstrapUrl, cachedBootstrap } from "./bootstrap-download.js";
import type { HostContext } from "./context.js";
import { DEFAULT_SCRIPT, NO_SCRIPT } from "./intent.js";
import { templateContext } from "./salt-files.js";

export interface DeployScript {
  path: string;
  content: Buffer;
}

const DO_NOTHING: DeployScript = { path: "None", content: Buffer.from("#!/bin/sh\nexit 0\n") };

/** Finds and reads each deploy script once, however many machines use it. */
export class Scripts {
  readonly #run: Config["run"];
  readonly #report: Reporter;
  readonly #local = new Map<string, DeployScript | undefined>();
  readonly #downloads = new Map<string, Promise<DeployScript>>();

  constructor(config: Config, report: Reporter) {
    this.#run = config.run;
    this.#report = report;
  }

  /** Offline. `undefined` stands for the default script, which is to be downloaded. */
  local(spec: MachineSpec): DeployScript | undefined {
    const { script, bootstrap_sha256: pinned } = spec.settings;
    if (!this.#local.has(script)) this.#local.set(script, this.#find(spec));
    const found = this.#local.get(script);
    if (!found || !pinned || !DEFAULT_SCRIPT.test(script) || sha256(found.content) === pinned.toLowerCase())
      return found;
    throw new ConfigError({
      code: "bad-digest",
      at: spec.positionOf("bootstrap_sha256"),
      message: `${found.path} has the SHA-256 digest ${sha256(found.content)}, which is not bootstrap_sha256.`,
      fix: "Replace it with saltern -u, remove it, or correct the digest.",
    });
  }

  async get(spec: MachineSpec, signal: AbortSignal): Promise<DeployScript> {
    const local = this.local(spec);
    if (local) return local;
    const key = `${bootstrapUrl(spec.settings)} ${spec.settings.bootstrap_sha256}`;
    const place = { stateDir: this.#run.state_dir, report: this.#report, signal };
    const download =
      this.#downloads.get(key) ??
      cachedBootstrap(spec.settings, place).then(({ path, text }) => ({ path, content: Buffer.from(text) }));
    this.#downloads.set(key, download);
    return download;
  }

  #find(spec: MachineSpec): DeployScript | undefined {
    const name = expandHome(spec.settings.script);
    const folders = this.#run.deploy_scripts_search_path;
    const paths = isAbsolute(name) ? [name] : folders.flatMap((dir) => [join(dir, name), join(dir, `${name}.sh`)]);
    const fault = (code: string, message: string, fix: string): ConfigError =>
      new ConfigError({ code, at: spec.positionOf("script"), message, fix });
    for (const path of paths) {
      try {
        if (statSync(path, { throwIfNoEntry: false })?.isFile()) return { path, content: readFileSync(path) };
      } catch (error) {
        throw fault("unreadable-script", `The deploy script cannot be read: ${messageOf(error)}.`, "Check its mode.");
      }
    }
    if (DEFAULT_SCRIPT.test(name)) return undefined;
    if (NO_SCRIPT.test(name)) return DO_NOTHING;
    const message = `The deploy script "${name}" was not found. Looked for ${paths.join(", ")}.`;
    throw fault("script-not-found", message, "Correct `script`, or remove it to use bootstrap-salt.");
  }
}

/** Renders the script's Jinja, if it has any. A file saved with a byte-order mark or CRLF would not run as it is. */
export async function renderScript(
  { path, content }: DeployScript,
  context: () => Promise<Mapping>,
  report?: Reporter,
): Promise<Buffer> {
  const raw = content.toString("latin1");
  const bytes = /^[^\n]*\r\n/.test(raw) ? raw.replaceAll("\r\n", "\n") : raw;
  const clean = Buffer.from(bytes.replace(/^\xef\xbb\xbf/, ""), "latin1");
  // salt-bootstrap is no template, whatever shell syntax a release of it uses.
  if (!/\{[{%#]/.test(bytes) || /^__ScriptName="bootstrap-salt/m.test(bytes)) return clean;
  const { renderTemplate } = await import("../config/jinja/render.js");
  const { text, warnings } = renderTemplate(clean.toString(), { file: path, context: await context(), plain: true });
  for (const problem of warnings) report?.({ type: "warning", problem });
  return Buffer.from(text);
}

/** The script as this host is to get it. `extra` is added to the template's `vm`. */
export function scriptFor(
  { spec, opts, pillar }: HostContext,
  script: DeployScript,
  minion: Mapping,
  extra: Mapping,
): Promise<Buffer> {
  const withExtra = { ...spec, written: { ...spec.written, ...extra } };
  return renderScript(script, async () => templateContext(withExtra, opts, await pillar(), minion));
}
