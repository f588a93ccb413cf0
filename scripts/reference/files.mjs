import { BUILT_IN, findDriver } from "../../src/drivers/registry.js";
import { jsonSchemas } from "./json-schemas.mjs";
import { settingsPage } from "./settings-page.mjs";

/** The text of each generated file, by its path in the repository. */
export async function referenceFiles() {
  const drivers = await Promise.all(BUILT_IN.map((name) => findDriver(name, ".")));
  const schemas = Object.entries(jsonSchemas(drivers)).map(([name, schema]) => [
    `schema/${name}.json`,
    `${JSON.stringify({ $schema: "http://json-schema.org/draft-07/schema#", ...schema }, null, 2)}\n`,
  ]);
  return { ...Object.fromEntries(schemas), "docs/settings.md": settingsPage(drivers) };
}
