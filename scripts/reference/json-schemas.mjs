import * as z from "zod";
import { SPELLINGS } from "../../src/config/salt-cloud-keys.js";
import { isRequired, shapeOf } from "../../src/config/schema-shape.js";
import { machineSettings, runSettings } from "../../src/config/settings.js";
import { BUILT_IN } from "../../src/drivers/registry.js";

// zod's own JSON Schema would describe settings once they are read. An editor sees them as they are written, where a
// number may be quoted, a list may be one item, and any value may be null or an sdb:// address.
const DEFINITIONS = {
  unset: { type: ["null", "string"], pattern: "^sdb://" },
  quotedNumber: { type: "string", pattern: "^[0-9][0-9_.]*$" },
  flag: { enum: [true, false, 0, 1, ..."true false yes no on off".split(" ").flatMap(inEachCase)] },
};
const TEXT = { type: ["string", "number", "boolean", "null"] };
const SETTINGS = { $ref: "settings.json" };
const definition = (name) => ({ $ref: `settings.json#/definitions/${name}` });

function inEachCase(word) {
  return [word, word[0].toUpperCase() + word.slice(1), word.toUpperCase()];
}

function formsOf(shape) {
  const { type, rest, fields } = shape;
  if (type === "boolean") return [definition("flag")];
  if (type === "enum") return [{ enum: shape.choices.includes("off") ? [...shape.choices, false] : shape.choices }];
  if (type === "union") return shape.options.flatMap((option) => formsOf(shapeOf(option)));
  if (type === "array") return [{ type, items: writtenForm(rest) }, ...formsOf(shapeOf(rest))];
  if (type === "record") return [{ type: "object", additionalProperties: writtenForm(rest) }];
  if (type === "object") {
    const required = Object.keys(fields).filter((name) => isRequired(fields[name]));
    return [{ type, properties: propertiesOf(fields), ...(required.length > 0 && { required }) }];
  }
  if (type !== "string" && type !== "number") return [{}];
  const { pattern, minimum, maximum, type: exact } = z.toJSONSchema(shape.schema, { io: "input" });
  if (type === "string") return [pattern ? { type, pattern } : TEXT];
  return [{ type: exact, minimum, ...(maximum < Number.MAX_SAFE_INTEGER && { maximum }) }, definition("quotedNumber")];
}

function writtenForm(schema) {
  const shape = shapeOf(schema);
  const forms = formsOf(shape);
  if (shape.type === "unknown" || (forms.length === 1 && forms[0] === TEXT)) return forms[0];
  return { anyOf: [...forms, definition("unset")] };
}

function propertiesOf(fields) {
  const describe = (schema) => ({
    description: shapeOf(schema).description,
    default: schema.safeParse(undefined).data,
    ...writtenForm(schema),
  });
  return Object.fromEntries(Object.entries(fields).map(([name, schema]) => [name, describe(schema)]));
}

/** A profile's driver cannot be seen from its file, so a name that two drivers have takes the values of both. */
function allSettings(drivers) {
  const properties = propertiesOf(machineSettings.shape);
  for (const { name: driver, settings } of drivers) {
    for (const [name, own] of Object.entries(propertiesOf(settings.shape))) {
      const other = properties[name];
      const description = `${driver}: ${own.description}`;
      properties[name] = other
        ? { description: `${other.description}\n${description}`, anyOf: [other, own] }
        : { ...own, description };
    }
  }
  for (const [spelling, name] of SPELLINGS) properties[spelling] = { $ref: `#/properties/${name}` };
  return properties;
}

/** A name such as `net[n]` stands for `net0`, `net1` and so on. */
function withPatterns(all) {
  const indexed = Object.keys(all).filter((name) => name.endsWith("[n]"));
  const properties = Object.fromEntries(Object.entries(all).filter(([name]) => !indexed.includes(name)));
  const patterns = indexed.map((name) => [`^${name.slice(0, -3)}[0-9]+$`, all[name]]);
  return { properties, patternProperties: Object.fromEntries(patterns) };
}

/** The schemas by name. They allow unknown keys, as saltern does, and as a plug-in's settings need. */
export function jsonSchemas(drivers) {
  const text = (description, more) => ({ description, ...TEXT, ...more });
  const withSettings = (properties) => ({ type: "object", allOf: [SETTINGS], properties });
  const includes = (description) => ({ description, type: ["string", "array", "null"], items: { type: "string" } });
  const including = {
    include: includes("More files to read: paths or patterns, relative to this file."),
    default_include: includes("Replaces the pattern of this file's .d folder."),
  };
  const file = (title, rest) => ({ title, type: ["object", "null"], ...rest });
  const provider = withSettings({
    driver: text("A built-in driver, or a plug-in's name or path.", { examples: BUILT_IN }),
    extends: text("The provider to build on, as alias or alias:driver."),
  });
  const providerName = text("The provider, as alias or alias:driver.");
  const entry = withSettings({ name: text("The machine's name, if not its key."), provider: providerName });
  const machines = { anyOf: [TEXT, { type: "object", additionalProperties: { anyOf: [entry, { type: "null" }] } }] };
  return {
    settings: file("saltern: the settings of a machine", {
      ...withPatterns(allSettings(drivers)),
      definitions: DEFINITIONS,
    }),
    cloud: file("saltern: the main file", {
      allOf: [SETTINGS],
      properties: { ...propertiesOf(runSettings.shape), ...including },
    }),
    providers: file("saltern: providers", {
      properties: including,
      additionalProperties: { anyOf: [provider, { type: "array", items: provider }] },
    }),
    profiles: file("saltern: profiles", {
      properties: including,
      additionalProperties: withSettings({ provider: providerName, extends: text("The profile to build on.") }),
    }),
    map: file("saltern: a map with no Jinja", {
      additionalProperties: { anyOf: [machines, { type: "array", items: machines }] },
    }),
  };
}
