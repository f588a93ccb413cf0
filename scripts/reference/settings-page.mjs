import { isRequired, shapeOf } from "../../src/config/schema-shape.js";
import { machineGroups, runSettings } from "../../src/config/settings.js";

const INTRODUCTION = `# Settings

<!-- Written by \`npm run reference\` from the schemas that check the files. Edit those, not this page. -->

Any setting but those of the run may stand in the main file, a provider, a profile or a map's entry. [Configuration](configuration.md) says how they merge and how values are read. A list may be written as its one item. A secret is masked wherever it would be shown. A path is on the machine that runs saltern. \`a[].b\` is the key \`b\` of each item of the list \`a\`.
`;

function kindOf(schema) {
  const shape = shapeOf(schema);
  if (shape.secret || shape.path) return shape.secret ? "secret" : "path";
  if (shape.type === "enum") return shape.choices.map((choice) => `\`${choice}\``).join(", ");
  if (shape.type === "union") return [...new Set(shape.options.map(kindOf))].join(" or ");
  if (shape.type === "array") return "list";
  return { string: "text", object: "mapping", record: "mapping", unknown: "any" }[shape.type] ?? shape.type;
}

function defaultOf(schema) {
  if (isRequired(schema)) return "required";
  const shown = JSON.stringify(schema.safeParse(undefined).data);
  return shown === undefined || shown === "{}" || shown === "[]" ? "" : `\`${shown.replaceAll('"', "")}\``;
}

function rowsOf(fields, prefix = "") {
  return Object.entries(fields).flatMap(([key, schema]) => {
    const name = prefix + key;
    const about = (shapeOf(schema).description ?? "").replaceAll("|", "\\|");
    return [`| \`${name}\` | ${kindOf(schema)} | ${defaultOf(schema)} | ${about} |`, ...rowsInside(schema, name)];
  });
}

function rowsInside(schema, name) {
  const { type, fields, rest, options } = shapeOf(schema);
  if (type === "object") return rowsOf(fields, `${name}.`);
  if (rest) return rowsInside(rest, type === "array" ? `${name}[]` : `${name}.NAME`);
  // A union's list form only repeats its other forms.
  return options.filter((option) => shapeOf(option).type !== "array").flatMap((option) => rowsInside(option, name));
}

function section(title, fields) {
  return [`## ${title}\n`, "| Setting | Kind | Default | Means |", "|---|---|---|---|", ...rowsOf(fields), ""].join(
    "\n",
  );
}

export function settingsPage(drivers) {
  return [
    INTRODUCTION,
    section("The run (main file only)", runSettings.shape),
    ...Object.entries(machineGroups).map(([title, fields]) => section(title, fields)),
    ...drivers.map(({ name, settings }) => section(`Driver: ${name}`, settings.shape)),
  ].join("\n");
}
