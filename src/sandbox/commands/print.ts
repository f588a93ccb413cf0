import { stringify } from "yaml";

export interface OutputFlags {
  out?: string;
  output?: string;
  "out-indent"?: string;
}

/** JSON as Salt prints it. Every other format is shown as YAML, which is close to Salt's default. */
export function print(data: unknown, flags: OutputFlags): void {
  const format = flags.out ?? flags.output;
  if (format === "quiet") return;
  if (format === "json") console.log(JSON.stringify(data, null, Number(flags["out-indent"] ?? 4)));
  else process.stdout.write(stringify(data, { indent: 4, lineWidth: 0 }));
}
