import type * as z from "zod";
import { remember } from "./tree.js";

/** What the reader needs to know of a zod schema, with its wrappers (optional, default, ...) taken off. */
export interface Shape {
  schema: z.ZodType;
  /** zod's name for it: `string`, `array`, `object`, ... */
  type: string;
  description: string | undefined;
  nullable: boolean;
  secret: boolean;
  path: boolean;
  /** It has paths for keys. */
  pathKeys: boolean;
  /** Of a list's items, of a record's values, or of an object's undeclared keys. */
  rest: z.ZodType | undefined;
  fields: Record<string, z.ZodType>;
  options: readonly z.ZodType[];
  /** An enum's words. */
  choices: string[];
}

type Definition = { type: string; shape?: Shape["fields"]; options?: z.ZodType[]; entries?: object } & Partial<
  Record<"innerType" | "in" | "element" | "keyType" | "valueType" | "catchall", z.ZodType>
>;

const shapes = new WeakMap<z.ZodType, Shape>();

// It goes by `def` and not by class, since a plug-in may bring its own copy of zod.
export function shapeOf(schema: z.ZodType): Shape {
  return remember(shapes, schema, () => {
    const definition = schema.def as Definition;
    const { type, innerType = definition.in } = definition;
    const marks = { secret: schema.meta()?.secret === true, path: schema.meta()?.path === true };
    if (innerType) {
      const inner = shapeOf(innerType);
      const nullable = inner.nullable || type === "nullable";
      const description = schema.description ?? inner.description;
      return { ...inner, description, nullable, secret: inner.secret || marks.secret, path: inner.path || marks.path };
    }
    return {
      ...marks,
      schema,
      type,
      description: schema.description,
      nullable: false,
      pathKeys: definition.keyType !== undefined && shapeOf(definition.keyType).path,
      rest: definition.element ?? definition.valueType ?? definition.catchall,
      fields: definition.shape ?? {},
      options: definition.options ?? [],
      choices: Object.values(definition.entries ?? {}).map(String),
    };
  });
}

export function fieldOf({ fields }: Pick<Shape, "fields">, name: string): z.ZodType | undefined {
  return Object.hasOwn(fields, name) ? fields[name] : undefined;
}

export function isRequired(schema: z.ZodType): boolean {
  return schema._zod.optin === undefined;
}

/** Completes "it must be ...". */
export function describeShape(shape: Shape): string {
  if (shape.type === "enum") return `one of ${shape.choices.join(", ")}`;
  if (shape.type === "union")
    return [...new Set(shape.options.map((one) => describeShape(shapeOf(one))))].join(", or ");
  if (shape.type === "object" && Object.keys(shape.fields).length === 1) return `\`${Object.keys(shape.fields)}: ...\``;
  const words: Record<string, string> = {
    string: "text",
    boolean: "true or false",
    number: "a number",
    array: "a list",
  };
  return words[shape.type] ?? "a mapping";
}
