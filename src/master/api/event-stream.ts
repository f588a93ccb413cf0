import { StringDecoder } from "node:string_decoder";
import { isMapping, type Mapping } from "../../common/data.js";
import type { SaltEvent } from "../event-feed.js";
import { parsePythonJson } from "../python-json.js";

const LONGEST_LINE = 256 * 1024 * 1024;

/** The events in salt-api's `/events`: a `tag:` line, then a `data:` line that holds `{tag, data}` as JSON. */
export async function* readServerEvents(bytes: AsyncIterable<Buffer>): AsyncIterable<SaltEvent> {
  const decoder = new StringDecoder("utf8");
  let unfinished = "";
  let tag: string | undefined;
  for await (const chunk of bytes) {
    const [first = "", ...rest] = decoder.write(chunk).split("\n");
    const lines = [unfinished + first, ...rest];
    unfinished = lines.pop() ?? "";
    if (unfinished.length > LONGEST_LINE) throw new Error("an event is larger than 256 MiB");
    for (const line of lines) {
      if (line.startsWith("data: ") && tag !== undefined) yield { tag, data: () => dataOf(line) };
      tag = line.startsWith("tag: ") ? line.slice("tag: ".length).replace(/\r$/, "") : undefined;
    }
  }
}

function dataOf(line: string): Mapping | undefined {
  const event = parsePythonJson(line.slice("data: ".length));
  return isMapping(event) && isMapping(event.data) ? event.data : undefined;
}
