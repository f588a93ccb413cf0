// Runs the driver's tests, and then checks all that the driver and the fake said against Hetzner's OpenAPI description.
// SALTERN_HETZNER_API names that file: openapi/hcloud.json of the hcloud-openapi project.
import { readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { fakeApis } from "../../lab/fake-api.mjs";
import "./driver.test.js";

const file = process.env.SALTERN_HETZNER_API;

/** OpenAPI 3.0's `nullable` in JSON Schema's words. An object takes no fields but those that it lists. */
function strict(_key, schema) {
  if (schema?.type === "object" && schema.properties && !schema.allOf) schema.additionalProperties ??= false;
  if (schema?.nullable !== true) return schema;
  const { nullable, ...rest } = schema;
  return { anyOf: [rest, { type: "null" }] };
}

test.skipIf(!file)(`every request and reply fits the description${file ? "" : " [needs SALTERN_HETZNER_API]"}`, () => {
  const { paths, components } = JSON.parse(readFileSync(file, "utf8"), strict);
  const ajv = new Ajv({ strict: false, validateFormats: false }).addSchema({ components }, "api");
  const faults = new Set();
  function judge(what, content, value) {
    const pointer = content?.["application/json"].schema.$ref;
    if (!pointer) return value === undefined || faults.add(`${what} should be empty`);
    if (!ajv.validate(`api${pointer}`, value))
      faults.add(`${what}: ${ajv.errorsText()} ${JSON.stringify(ajv.errors[0].params)}`);
  }
  const requests = fakeApis.flatMap((fake) => fake.requests);
  for (const { operation, query, body, reply } of requests) {
    const [method, path] = operation.replace("*", "{id}").split(" ");
    const described = paths[path]?.[method.toLowerCase()];
    expect(described, operation).toBeDefined();
    const parameters = (described.parameters ?? []).map(
      ({ name, $ref }) => name ?? components.parameters[$ref.split("/").at(-1)].name,
    );
    for (const key of Object.keys(query)) if (!parameters.includes(key)) faults.add(`${operation} takes no ${key}`);
    judge(`the request ${operation}`, described.requestBody?.content, body);
    if (!(reply?.status < 300)) continue;
    expect(Object.keys(described.responses), operation).toContain(`${reply.status}`);
    judge(`the reply to ${operation}`, described.responses[reply.status].content, reply.text && JSON.parse(reply.text));
  }
  expect([...faults]).toEqual([]);
  expect(new Set(requests.map(({ operation }) => operation)).size).toBeGreaterThan(20);
});
