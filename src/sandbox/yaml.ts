import { parse, type ScalarTag, type Tags } from "yaml";

const TAG = "tag:yaml.org,2002:";

function scalar(type: string, test: RegExp, resolve: (text: string) => unknown): ScalarTag {
  return { tag: TAG + type, default: true, test, resolve };
}

// Salt differs from YAML 1.1: `y`, `n`, `1e3` and dates are text, and a leading zero does not mean octal.
const SCALARS = [
  scalar("bool", /^(?:[Yy]es|YES|[Tt]rue|TRUE|[Oo]n|ON)$/, () => true),
  scalar("bool", /^(?:[Nn]o|NO|[Ff]alse|FALSE|[Oo]ff|OFF)$/, () => false),
  scalar("int", /^[-+]?(?:0[0-7]*|[1-9]\d*)$/, Number),
  scalar("float", /^[-+]?\d+\.\d*(?:[eE][-+]\d+)?$/, Number),
];
const REPLACED = new Set(["bool", "int", "float", "timestamp"].map((type) => TAG + type));

function saltTags(tags: Tags): Tags {
  return [...tags.filter((tag) => typeof tag === "string" || !REPLACED.has(tag.tag)), ...SCALARS];
}

export function parseYaml(text: string): unknown {
  return parse(text, { version: "1.1", customTags: saltTags, logLevel: "error" });
}
