import type { Mapping } from "../common/data.js";
import { ConfigError } from "../common/errors.js";
import type { Position, Problem } from "../common/problem.js";
import type { Config, Environment, Template } from "./config.js";
import { fileRoots } from "./file-roots.js";
import type { SaltReply } from "./salt-python.js";
import { registerLikelySecret } from "./secret-names.js";

export interface RenderedFile {
  text: string;
  /** False if Salt's last renderer gave data, of which `text` is the JSON. */
  isText?: boolean;
  /** The template's file and line that made a line of `text`. Salt's renderer cannot tell the line. */
  positionOf(line: number): Position;
  environment: Environment;
  /** The top-level keys of `opts` that the template may have read. */
  optsRead: string[];
}

/** These can read the environment only through `salt['environ.get']` and `opts`. */
const RUN_NO_CODE = /^(?:jinja|yaml|yamlex|json|gpg|nacl)\b/;

/** Renders maps, rosters and user data: Jinja by saltern's own interpreter, and all else by Salt, if it is installed. */
export class Renderer {
  readonly #config: Config;
  readonly #signal: AbortSignal;

  constructor(config: Config, signal: AbortSignal) {
    this.#config = config;
    this.#signal = signal;
  }

  /** A last `yaml` or `json` renderer is left out, for the caller to parse the text with its positions. */
  async yaml(template: Template): Promise<RenderedFile> {
    const renderers = renderersOf(template);
    return this.#render(template, /^(?:yaml|json)$/.test(renderers.at(-1) ?? "") ? renderers.slice(0, -1) : renderers);
  }

  async text(template: Template): Promise<string> {
    const { text, isText = true } = await this.#render(template, renderersOf(template));
    if (isText) return text;
    const message = "The renderers turn this file into data, where text is needed.";
    const fix = "Use `jinja` alone, or other renderers that give text.";
    throw new ConfigError({ code: "template-error", at: { file: template.file }, message, fix });
  }

  /** A `salt://` file from a backend such as gitfs. `undefined` if there is no such file. */
  async fetch(url: string, why: Problem): Promise<string | undefined> {
    return (await this.#askSalt({ url, overlay: {} }, why)).text;
  }

  async #render(template: Template, renderers: string[]): Promise<RenderedFile> {
    const { source, file } = template;
    const pipe = renderers.join("|");
    if (pipe === "" || (pipe === "jinja" && !/\{[{%#]/.test(source))) {
      return {
        text: source,
        positionOf: (line) => ({ file, line }),
        environment: { read: [], unset: [] },
        optsRead: [],
      };
    }
    if (pipe !== "jinja") return this.#bySalt(template, renderers, otherRenderer(template));
    try {
      return await this.#byJinja(template);
    } catch (error) {
      const [problem] = error instanceof ConfigError ? error.problems : [];
      if (problem?.code !== "template-unsupported") throw error;
      return this.#bySalt(template, renderers, problem);
    }
  }

  async #byJinja({ source, file, overlay, variables }: Template): Promise<RenderedFile> {
    const { dir, warn } = this.#config;
    const opts = { ...this.#config.opts, ...overlay };
    const { grains, pillar } = opts;
    const context = { opts, grains: grains ?? {}, pillar: pillar ?? {}, saltenv: "base", sls: "", ...variables };
    const { renderTemplate } = await import("./jinja/render.js");
    const rendered = renderTemplate(source, { file, context, fileRoots: fileRoots(this.#config.opts, dir) });
    rendered.warnings.forEach(warn);
    return rendered;
  }

  async #bySalt(template: Template, renderers: string[], why: Problem): Promise<RenderedFile> {
    const { source, file, overlay, variables = {} } = template;
    const reply = await this.#askSalt({ source, file, overlay, variables, renderers }, why);
    const { text = "", isText, secrets = [], read = [], unset = [] } = reply;
    secrets.forEach(registerLikelySecret);
    const runsCode = !renderers.every((name) => RUN_NO_CODE.test(name));
    return {
      text,
      isText,
      positionOf: () => ({ file }),
      environment: { read: runsCode ? [...read, "*"] : read, unset },
      optsRead: Object.keys(this.#config.opts),
    };
  }

  /** `why` says what saltern cannot do itself. */
  async #askSalt(request: Mapping, why: Problem): Promise<SaltReply> {
    const { opts, run } = this.#config;
    const refusal = (reason: string): ConfigError => new ConfigError({ ...why, message: `${why.message} ${reason}.` });
    if (!run.salt_renderer) throw refusal("Salt was not asked, since salt_renderer is false");
    const { askSalt, findSaltPython } = await import("./salt-python.js");
    const python = findSaltPython();
    if (!python) throw refusal("Salt would be asked, but is not installed on this machine");
    const reply = await askSalt(python, { ...request, opts }, this.#signal);
    if (reply.error !== undefined) throw refusal(`Salt was asked, and failed: ${reply.error.replace(/\.$/, "")}`);
    return reply;
  }
}

/** A first line such as `#!jinja|yaml` picks the renderers. One with a path is for the shell. */
function namedRenderers(source: string): string | undefined {
  return /^#!(?![ \t]*\/)(.*)/.exec(source)?.[1]?.trim();
}

function renderersOf({ source, renderers }: Template): string[] {
  // `yaml_jinja` is Salt's old way to write `jinja|yaml`.
  const pipe = (namedRenderers(source) ?? renderers).replace(/^(yaml|yamlex|json)_(jinja|mako|wempy)$/, "$2|$1");
  return pipe.split("|").map((name) => name.trim());
}

function otherRenderer({ source, file, renderers }: Template): Problem {
  const named = namedRenderers(source);
  return {
    code: "unsupported-renderer",
    at: { file, line: 1, column: 1 },
    message: `${named ? "This line" : "The configuration"} asks for "${named ?? renderers}", and saltern itself renders only Jinja.`,
    fix: "Write the file in Jinja, or run saltern where Salt can render it.",
  };
}
