import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type * as z from "zod";
import { expandHome } from "../common/files.js";
import { nearest } from "../common/nearest.js";
import type { Problem } from "../common/problem.js";
import { isSecretName, registerSecret } from "../common/secrets.js";
import { pastedCharacters, retypedValue, unrenderedJinja } from "./likely-mistakes.js";
import { type ScalarValue, typeScalar } from "./scalars.js";
import { describeShape, fieldOf, isRequired, type Shape, shapeOf } from "./schema-shape.js";
import { holdsSecret } from "./secret-names.js";
import { type Entry, isEmpty, itemsOf, type Node, type Scalar, type Table, table } from "./tree.js";

/** Names, though they lie in a free-form mapping. */
const TEXT_IN_FREE_FORM = new Set(["minion.id", "minion.append_domain"]);

export function unknownKey(key: Scalar, name: string, known: string[]): Problem {
  const close = nearest(key.text, known);
  const fix = close ? `Did you mean "${close}"?` : "Remove it, or see docs/settings.md.";
  return { code: "unknown-key", at: key.at, message: `"${name}" is not a known setting.`, fix };
}

/** Gives the scalars of one setting the types that its schema asks for, and notes what does not fit. */
export class ValueReader {
  readonly errors: Problem[] = [];
  readonly warnings: Problem[] = [];
  /** It met an `sdb://` address that was not looked up. */
  pending = false;
  readonly #configDir: string;

  constructor(configDir: string) {
    this.#configDir = configDir;
  }

  /** `name` is the value's dotted name. With no schema, it is free-form. */
  read(node: Node, schema: z.ZodType | undefined, name: string): Node {
    if (node.kind === "scalar" && node.sdb && node.sdb !== "fetched") {
      if (node.sdb === "pending") this.pending = true;
      else this.errors.push({ ...node.sdb, message: `${name}: ${node.sdb.message}` });
      return node;
    }
    const shape = schema && shapeOf(schema);
    if (shape?.nullable && isEmpty(node)) return node;
    switch (shape?.type) {
      case "string":
      case "enum":
      case "boolean":
      case "number":
        return node.kind === "scalar" ? this.#scalar(node, shape, name) : this.#wrongType(node, shape, name);
      case "array":
        return this.#list(node, shape, name);
      case "object":
      case "record":
        return node.kind === "table" ? this.#table(node, shape, name) : this.#wrongType(node, shape, name);
      case "union": {
        const option = optionFor(node, shape);
        return option ? this.read(node, option, name) : this.#wrongType(node, shape, name);
      }
      default:
        return this.#freeForm(node, name);
    }
  }

  #scalar(node: Scalar, shape: Shape, name: string): Node {
    if (shape.secret && holdsSecret(node)) registerSecret(node.text);
    const mistake = pastedCharacters(node, name) ?? (shape.secret ? undefined : unrenderedJinja(node, name));
    if (mistake) {
      this.errors.push(mistake);
      return node;
    }
    const value = typed(node, shape);
    if (value === undefined) return this.#wrongType(node, shape, name);
    const issue = shape.schema.safeParse(value).error?.issues[0];
    if (issue) return this.#wrongType(node, shape, name, demandOf(issue));
    if (shape.secret) return { ...node, value, secret: true };
    if (shape.path) return { ...node, value: this.#path(node) };
    return value === node.value ? node : { ...node, value };
  }

  /** From the working directory, as in salt-cloud. If nothing is there: beside its file, or in the configuration. */
  #path({ text, at }: Scalar): string {
    const path = expandHome(text);
    const usual = resolve(path);
    if (path === "" || path.startsWith("/")) return path;
    const others = at ? [resolve(dirname(at.file), path), resolve(this.#configDir, path)] : [];
    return [usual, ...others].find(existsSync) ?? usual;
  }

  #list(node: Node, shape: Shape, name: string): Node {
    const implied = node.kind !== "list";
    const items = itemsOf(node).map((item, index) => this.read(item, shape.rest, implied ? name : `${name}[${index}]`));
    return { kind: "list", items, implied, at: node.at, layer: node.layer };
  }

  #table(node: Table, shape: Shape, name: string): Node {
    const entries: Entry[] = [];
    for (const entry of node.entries.values()) {
      const { key, value } = entry;
      const inner = `${name}.${key.text}`;
      const schema = fieldOf(shape, key.text) ?? shape.rest;
      this.#note(this.errors, pastedCharacters(key, name));
      if (!schema) this.warnings.push(unknownKey(key, inner, Object.keys(shape.fields)));
      else if (isUnset(value, shapeOf(schema), shape)) continue;
      const read = schema ? this.read(value, schema, inner) : value;
      if (shape.pathKeys) entries.push({ key: { ...key, value: this.#path(key) }, value: read });
      else entries.push(read === value ? entry : { key, value: read });
    }
    const result = table(entries, node);
    for (const [field, schema] of Object.entries(shape.fields)) {
      if (!isRequired(schema) || result.entries.has(field)) continue;
      const fix = `Add it. ${schema.description ?? ""}`.trim();
      this.errors.push({ code: "missing-setting", at: node.at, message: `${name} lacks ${field}.`, fix });
    }
    return result;
  }

  #freeForm(node: Node, name: string): Node {
    if (node.kind === "list") return { ...node, items: node.items.map((item) => this.read(item, undefined, name)) };
    if (node.kind === "table") {
      const entries = [...node.entries.values()].map(({ key, value }) => {
        this.#note(this.warnings, pastedCharacters(key, name) ?? retypedValue(key, `A key of ${name}`, false));
        return { key, value: this.read(value, undefined, `${name}.${key.text}`) };
      });
      return table(entries, node);
    }
    const pasted = pastedCharacters(node, name);
    if (TEXT_IN_FREE_FORM.has(name) && node.value !== null) {
      this.#note(this.errors, pasted ?? unrenderedJinja(node, name));
      return { ...node, value: node.text };
    }
    this.#note(pasted?.code === "curly-quotes" ? this.errors : this.warnings, pasted);
    this.#note(this.warnings, unrenderedJinja(node, name) ?? retypedValue(node, name, isSecretName(name)));
    return node;
  }

  #wrongType(node: Node, shape: Shape, name: string, demand = describeShape(shape)): Node {
    const message = `${name} must be ${demand}, and is ${describeValue(node, shape.secret || isSecretName(name))}.`;
    this.errors.push({ code: "wrong-type", at: node.at, message, fix: fixFor(node, shape) });
    return node;
  }

  #note(problems: Problem[], problem: Problem | undefined): void {
    if (problem) problems.push(problem);
  }
}

/** A null takes a setting back to its default. In a mapping of texts, such as `tag`, nothing at all is empty text. */
export function isUnset(value: Node, shape: Shape, holder?: Shape): boolean {
  if (value.kind !== "scalar" || value.value !== null || shape.nullable || shape.type === "unknown") return false;
  return !(holder?.type === "record" && shape.type === "string" && value.text === "");
}

function typed({ text, value }: Scalar, shape: Shape): ScalarValue | undefined {
  if (shape.type === "string") return text;
  if (shape.type === "enum") {
    // YAML 1.1 makes `off` false, so a writer may equally have put `false` or `False`.
    const word = value === false ? "off" : text.toLowerCase();
    return shape.choices.find((choice) => choice === text) ?? shape.choices.find((one) => one.toLowerCase() === word);
  }
  const plain = typeof value === "string" ? typeScalar(text.trim().toLowerCase()) : value;
  if (shape.type === "boolean")
    return typeof plain === "boolean" ? plain : plain === 1 || (plain === 0 ? false : undefined);
  if (/^\s*\d+\s*$/.test(text)) return Number(text);
  const isNumber = typeof plain === "number" || plain instanceof Number;
  // Salt would read a port written 22:22 in base 60.
  return isNumber && !text.includes(":") ? Number(plain) : undefined;
}

function optionFor(node: Node, union: Shape): z.ZodType | undefined {
  const fitting = union.options.filter((option) => fits(node, shapeOf(option)));
  const exact = fitting.find((option) => node.kind === "scalar" && shapeOf(option).type === typeof node.value);
  return exact ?? fitting[0];
}

function fits(node: Node, shape: Shape): boolean {
  if (shape.type === "union") return optionFor(node, shape) !== undefined;
  if (node.kind === "list") return shape.type === "array";
  if (node.kind === "scalar") {
    return !["array", "object", "record"].includes(shape.type) && typed(node, shape) !== undefined;
  }
  return shape.type === "record" || Object.keys(shape.fields).some((field) => node.entries.has(field));
}

function demandOf(issue: z.core.$ZodIssue): string {
  if (issue.code === "too_small" && issue.origin === "number") {
    return `${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`;
  }
  if (issue.code === "too_big" && issue.origin !== "string") return `at most ${issue.maximum}`;
  if (issue.code === "invalid_type") return issue.expected === "int" ? "a whole number" : `a valid ${issue.expected}`;
  // zod's own messages, and those of some plug-ins, are sentences that cannot follow "must be".
  return /^[A-Z][a-z]+[ :]/.test(issue.message) ? `a valid value (${issue.message.replace(/\.$/, "")})` : issue.message;
}

function describeValue(node: Node, secret: boolean): string {
  if (node.kind !== "scalar") return node.kind === "list" ? "a list" : "a mapping";
  if (isEmpty(node)) return "empty";
  if (secret || node.sdb) return "something else";
  return JSON.stringify(node.text.length > 60 ? `${node.text.slice(0, 60)}...` : node.text);
}

function fixFor(node: Node, shape: Shape): string {
  if (shape.type === "string" && node.kind === "table")
    return 'If it is text that holds ": " or braces, put it in quotes.';
  if (shape.type === "string" && node.kind === "list")
    return "Give one value. If the brackets belong to it, put it in quotes.";
  if (shape.type === "object" || shape.type === "record") {
    return "Write `name: value` lines under it, with no dashes and with a space after each colon.";
  }
  const close = node.kind === "scalar" && !node.sdb && nearest(node.text, shape.choices);
  return close ? `Did you mean "${close}"?` : "Correct it, or remove it.";
}
