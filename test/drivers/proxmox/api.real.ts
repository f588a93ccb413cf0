// Runs the driver's tests, and then checks all that the driver and the fake said against Proxmox's API description.
// SALTERN_PROXMOX_API names that file: api-viewer/apidata.js of pve-docs.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { CONFIG_PARAMETERS, CREATE_PARAMETERS, FLAGS } from "../../../src/drivers/proxmox/parameters.js";
import { fakeApis } from "../../lab/fake-api.mjs";
import "./driver.test.js";

const file = process.env.SALTERN_PROXMOX_API;
const judged = (name, body) => test.skipIf(!file)(file ? name : `${name} [needs SALTERN_PROXMOX_API]`, body);

function endpoints() {
  const text = readFileSync(file, "utf8");
  const flat = (nodes) => nodes.flatMap((node) => [node, ...flat(node.children ?? [])]);
  return flat(JSON.parse(text.slice(text.indexOf("["), text.search(/^\]/m) + 1)));
}

/** Forms hold only text, and replies give a boolean as 0 or 1. */
function* misfits(what, schema, value) {
  const text = `${value}`;
  const fits = {
    boolean: () => /^[01]$/.test(text),
    integer: () => /^-?\d+$/.test(text) && !(value < schema.minimum) && !(value > schema.maximum),
    number: () => !Number.isNaN(Number(value)),
    string: () =>
      typeof value === "string" && (schema.enum?.includes(value) ?? true) && !(text.length > schema.maxLength),
    array: () => Array.isArray(value),
    null: () => value === null,
  };
  if (fits[schema.type]?.() === false) yield `${what} is ${JSON.stringify(value)}, which is no such ${schema.type}`;
  else if (schema.items) for (const item of value) yield* misfits(`${what}[]`, schema.items, item);
  else if (schema.properties) {
    for (const [key, field] of Object.entries(value)) {
      const own = schema.properties[key] ?? schema.properties[key.replace(/\d+$/, "[n]")];
      yield* own ? misfits(`${what} ${key}`, own, field) : [`${what} has no ${key}`];
    }
    for (const [key, { optional }] of Object.entries(schema.properties))
      if (!optional && !(key in value)) yield `${what} lacks ${key}`;
  } else if (typeof schema.format === "object") {
    for (const [, key] of text.matchAll(/(?:^|,)([^,=]+)=/g))
      if (!(key in schema.format)) yield `${what} has no part ${key}`;
  }
}

judged("every request and reply fits the description", () => {
  const patternOf = (path) => new RegExp(`^/api2/json${path.replace(/\{(\w+)\}/g, "(?<$1>[^/]+)")}$`);
  const all = endpoints().map((node) => ({ ...node, pattern: patternOf(node.path) }));
  const [faults, seen] = [new Set(), new Set()];
  for (const { method, path, query, body, reply } of fakeApis.flatMap((fake) => fake.requests)) {
    const endpoint = all.find(({ pattern, info }) => pattern.test(path) && info?.[method]);
    expect(endpoint, `${method} ${path}`).toBeDefined();
    const { parameters, returns } = endpoint.info[method];
    const what = `${method} ${endpoint.path}`;
    const sent = { ...endpoint.pattern.exec(path).groups, ...query, ...body };
    const answered = reply?.status === 200 ? misfits(`the reply to ${what}`, returns, JSON.parse(reply.text).data) : [];
    for (const fault of [...misfits(`the request ${what}`, { properties: {}, ...parameters }, sent), ...answered])
      faults.add(fault);
    seen.add(what);
  }
  expect([...faults]).toEqual([]);
  expect(seen.size).toBeGreaterThan(25);
});

judged("the parameters that a profile may hold are the description's", () => {
  const others =
    "node vmid name hostname password start force archive restore live-restore template unique lock tty unused[n]";
  const all = endpoints();
  for (const type of ["qemu", "lxc"]) {
    const { properties } = all.find(({ path }) => path === `/nodes/{node}/${type}`).info.POST.parameters;
    const described = Object.keys(properties).filter((name) => !others.split(" ").includes(name));
    expect([...CONFIG_PARAMETERS[type], ...CREATE_PARAMETERS[type]].sort()).toEqual(described.sort());
    for (const name of described) expect(FLAGS.includes(name), name).toBe(properties[name].type === "boolean");
  }
});
