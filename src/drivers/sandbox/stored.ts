import * as z from "zod";
import { writeState } from "../../store/disk.js";
import { type Format, storedText } from "../../store/formats.js";

function format<Shape extends z.ZodRawShape>(noun: string, shape: Shape) {
  const schema = z.object({ format: z.literal(1), ...shape });
  const fix = "End the sandbox's processes and remove its folder to start afresh.";
  return { code: "sandbox-file", noun, version: 1, schema, fix } satisfies Format<z.output<typeof schema>>;
}

const maybeText = z.string().optional();

export const HOST = format("sandbox host", {
  name: z.string(),
  salt: z.enum(["stand-in", "real"]),
  labels: z.object({
    token: z.string(),
    profile: maybeText,
    minionId: maybeText,
    fleet: maybeText,
    expires: z.number().optional(),
    created: z.number().optional(),
  }),
  /** Its SSH server, as last started. */
  server: z.object({ pid: z.number(), port: z.number() }).optional(),
});

export const PORTS = format("list of ports", { publish_port: z.number(), ret_port: z.number() });

export type HostRecord = z.output<typeof HOST.schema>;

export function writeStored(file: string, data: HostRecord | z.output<typeof PORTS.schema>): Promise<void> {
  return writeState(file, storedText(data));
}
