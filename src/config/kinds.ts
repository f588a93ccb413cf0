import * as z from "zod";

// The building blocks of settings schemas. The reader goes by a setting's zod type: a string keeps its source text,
// a boolean or number may be quoted, a list may be one bare item, and `unknown` is typed as Salt types it.

export const text = (about: string): z.ZodString => z.string().describe(about);
export const flag = (about: string): z.ZodBoolean => z.boolean().describe(about);
export const count = (about: string): z.ZodNumber => z.number().int().nonnegative().describe(about);
export const port = (about: string): z.ZodNumber => z.number().int().min(1).max(65535).describe(about);
export const duration = (about: string): z.ZodNumber => z.number().nonnegative().describe(`${about} In seconds.`);
export const texts = (about: string): z.ZodArray<z.ZodString> => z.array(z.string()).describe(about);

/** Masked wherever it would be shown. */
export const secret = (about: string): z.ZodString => z.string().meta({ description: about, secret: true });

/** A local path. The reader expands `~`. */
export const localPath = (about: string): z.ZodString => z.string().meta({ description: about, path: true });

/** A mapping whose content is Salt's business. */
export const freeForm = (about: string): z.ZodRecord<z.ZodString, z.ZodUnknown> =>
  z.record(z.string(), z.unknown()).describe(about);
