import type * as z from "zod";
import type { Mapping } from "../common/data.js";
import { nearest } from "../common/nearest.js";
import type { Position, Problem } from "../common/problem.js";
import { pastedCharacters } from "./likely-mistakes.js";
import { MOST_SHOWN, type Problems } from "./problems.js";
import { hasNoEffect, misplacedSetting, OFF_WHEN_FALSE, SPELLINGS, unsupportedSetting } from "./salt-cloud-keys.js";
import { typedKeys } from "./scalars.js";
import { fieldOf, isRequired, shapeOf } from "./schema-shape.js";
import type { TemplateKeys } from "./template-keys.js";
import { type Entry, type Node, positionIn, remember, type Table } from "./tree.js";
import { isUnset, unknownKey, ValueReader } from "./value-reader.js";

interface Reading {
  /** With the types that the schema asks for. Absent for a setting that a null took back. */
  typed?: Entry;
  /** What the schema made of it. */
  value?: unknown;
  errors: Problem[];
  warnings: Problem[];
}

/** Whose settings these are, for the message about one that is missing. */
export interface Owner {
  /** Such as `Provider "aws"`. */
  label: string;
  at: Position | undefined;
}

/** Checks merged settings against schemas. A value that many machines share is checked once. */
export class SettingsReader {
  readonly fields: Record<string, z.ZodType>;
  readonly #schemas: z.ZodObject[];
  readonly #configDir: string;
  readonly #defaults: Mapping = {};
  readonly #required: string[] = [];
  readonly #secrets: string[] = [];
  readonly #unknownKeys = new Map<string, Problem>();
  readonly #readings = new Map<string, Map<Node, Reading>>();
  readonly #templateKeys: TemplateKeys | undefined;

  constructor(schemas: z.ZodObject[], configDir: string, templateKeys?: TemplateKeys) {
    this.#templateKeys = templateKeys;
    this.#schemas = schemas;
    this.#configDir = configDir;
    this.fields = Object.assign({}, ...schemas.map((schema) => schema.shape));
    for (const [name, schema] of Object.entries(this.fields)) {
      if (shapeOf(schema).secret) this.#secrets.push(name);
      if (isRequired(schema)) this.#required.push(name);
      else if (schema.def.type !== "optional") this.#defaults[name] = schema.safeParse(undefined).data;
    }
  }

  /** The settings, with defaults. They are only good if nothing was added to `problems`. */
  read(merged: Table, owner: Owner, problems: Problems): Mapping {
    // V8 gives each spread copy that then grows a hidden class of its own, which costs kilobytes a machine.
    const settings: Mapping = Object.assign({}, this.#defaults);
    let faulty = false;
    for (const [name, entry] of merged.entries) {
      const { value, errors, warnings } = this.#reading(entry);
      if (value !== undefined) settings[name] = value;
      faulty ||= errors.length > 0;
      problems.addAll(errors);
      warnings.forEach(problems.warn);
    }
    for (const name of this.#required) {
      const entry = merged.entries.get(name);
      if (entry && this.#reading(entry).typed) continue;
      faulty = true;
      const fix = `Add it. ${this.fields[name]?.description ?? ""}`.trim();
      problems.add({ code: "missing-setting", at: owner.at, message: `${owner.label} lacks ${name}.`, fix });
    }
    // A plug-in's schema may have rules that span several settings.
    for (const schema of this.#schemas) {
      if (!faulty && schema.def.checks?.length) problems.addAll(issuesOf(schema.safeParse(settings), merged, owner.at));
    }
    return settings;
  }

  /** The same settings as a tree, with no defaults and with unknown keys. */
  typed(merged: Table): Entry[] {
    return [...merged.entries.values()].flatMap((entry) => this.#reading(entry).typed ?? []);
  }

  /** False for a key of the main file that is there for another driver. */
  applies({ key }: Entry): boolean {
    return key.layer !== "main" || [key.text, indexed(key.text)].some((name) => Object.hasOwn(this.fields, name));
  }

  #reading(entry: Entry): Reading {
    const readings = remember(this.#readings, entry.key.text, () => new Map<Node, Reading>());
    return remember(readings, entry.value, () => {
      const schema = fieldOf(this, entry.key.text) ?? fieldOf(this, indexed(entry.key.text));
      return schema ? this.#known(entry, schema) : this.#unknown(entry);
    });
  }

  #known({ key, value: written }: Entry, schema: z.ZodType): Reading {
    const shape = shapeOf(schema);
    const isOff = written.kind === "scalar" && written.value === false && OFF_WHEN_FALSE.includes(key.text);
    // Salt's sample files leave these as ''. From a variable or a template, empty text is more likely a mistake.
    const isBlank =
      written.kind === "scalar" &&
      written.value === "" &&
      !written.sdb &&
      !["map", "command line"].includes(written.layer);
    if (isOff || (isBlank && (shape.path || key.text === "location")) || isUnset(written, shape)) {
      const message = `${key.text} is empty here, which drops all that lower levels put in it.`;
      const warning = {
        code: "empty-setting",
        at: key.at,
        message,
        fix: "Remove the line, or write null if you mean it.",
      };
      return { errors: [], warnings: written.kind === "scalar" && written.erases ? [warning] : [] };
    }
    const reader = new ValueReader(this.#configDir);
    const node = reader.read(written, schema, key.text);
    const { errors, warnings } = reader;
    const typed = { key, value: node };
    if (errors.length > 0) return { typed, errors, warnings };
    const isFreeForm = shape.type === "record" && shape.rest?.def.type === "unknown";
    const data = checkedData(node, shape.pathKeys);
    // zod's copy of a free-form mapping would lose which of its keys Salt types.
    if (isFreeForm && node.kind === "table") return { typed, value: data, errors, warnings };
    const result = schema.safeParse(data);
    if (!reader.pending) errors.push(...issuesOf(result, node, node.at, key.text));
    return { typed, value: result.data, errors, warnings };
  }

  #unknown({ key, value }: Entry): Reading {
    // A misspelt password is a password still.
    const secret = value.kind === "scalar" && nearest(key.text, this.#secrets) !== undefined;
    const entry = { key, value: secret ? { ...value, secret } : value };
    const error = unsupportedSetting(entry) ?? pastedCharacters(key, key.text);
    if (error) return { typed: entry, errors: [error], warnings: [] };
    // The main file serves every driver, so its keys are judged once, against all of them.
    const isChecked = key.layer !== "main" && key.layer !== "command line" && !hasNoEffect(key.text);
    // Finding the nearest name is slow, and only so many warnings are shown.
    const warns = isChecked && !this.#templateKeys?.has(key.text) && this.#unknownKeys.size <= MOST_SHOWN;
    if (!warns) return { typed: entry, errors: [], warnings: [] };
    const stray = remember(this.#unknownKeys, key.text, () => unknownKeyWarning(entry, Object.keys(this.fields)));
    return { typed: entry, errors: [], warnings: [{ ...stray, at: key.at }] };
  }
}

/** In a driver's schema, `net[n]` stands for `net0`, `net1` and so on. */
export function indexed(name: string): string {
  return name.replace(/\d+$/, "[n]");
}

export function unknownKeyWarning(entry: Entry, known: string[]): Problem {
  const spellings = [...SPELLINGS.keys()].filter((name) => !name.startsWith("map_"));
  const all = [...known, ...spellings, "provider", "extends"];
  return misplacedSetting(entry) ?? unknownKey(entry.key, entry.key.text, all);
}

function issuesOf(result: z.ZodSafeParseResult<unknown>, node: Node, at?: Position, name?: string): Problem[] {
  return (result.error?.issues ?? []).map((issue) => {
    const path = issue.path.filter((step) => typeof step !== "symbol");
    const subject = [name ?? [], path].flat().join(".") || "The settings";
    const message = `${subject}: ${issue.message.replace(/\.$/, "")}.`;
    return { code: "bad-setting", at: positionIn(node, path) ?? at, message, fix: "Correct it, or remove it." };
  });
}

/** Unlike plain data, it keeps what a minion's files need: exact numbers, and which keys are not text. */
function checkedData(node: Node, pathKeys = false): unknown {
  if (node.kind === "scalar") return node.value;
  if (node.kind === "list") return node.items.map((item) => checkedData(item));
  const entries = [...node.entries.values()];
  const data = Object.fromEntries(
    entries.map(({ key, value }) => [pathKeys ? key.value : key.text, checkedData(value)]),
  );
  const typed = entries.filter(({ key }) => key.bare && key.text && typeof key.value !== "string");
  if (typed.length > 0) typedKeys.set(data, new Set(typed.map(({ key }) => key.text)));
  return data;
}
