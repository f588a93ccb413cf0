// The readers of what a master sends, under any split into chunks and under damage.
import fc from "fast-check";
import { expect, test } from "vitest";
import { readServerEvents } from "../../src/master/api/event-stream.js";
import { eventFrame, readEvents } from "../../src/master/direct/bus-codec.js";
import { saltLineReader } from "../../src/master/direct/salt-command.js";
import { Job } from "../../src/master/job.js";
import { parsePythonJson } from "../../src/master/python-json.js";

const RUNS = { seed: 4505, numRuns: 100 };
const text = fc.oneof(fc.string({ unit: "grapheme" }), fc.constantFrom("NaN", 'a\\"-Infinity', "\\", "x\n\ndata: {}"));
const value = fc.oneof(text, fc.integer(), fc.boolean(), fc.constant(null), fc.array(text));
const mapping = fc.dictionary(fc.stringMatching(/^[a-z]+$/), value, { noNullPrototype: true });
const events = fc.array(fc.record({ tag: fc.stringMatching(/^[a-zé/ ]+$/), data: mapping }, { noNullPrototype: true }));
const cuts = fc.array(fc.nat());
const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1 });

function split(bytes, at) {
  const ends = [...at.map((n) => n % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  return ends.map((end, index) => bytes.subarray(ends[index - 1] ?? 0, end));
}

async function readAll(reader, chunks, read = []) {
  async function* stream() {
    yield* chunks;
  }
  for await (const event of reader(stream())) read.push({ tag: event.tag, data: event.data() });
  return read;
}

const STREAMS = [
  ["the bus", readEvents, ({ tag, data }) => eventFrame(tag, data, "plain")],
  ["the bus with lengths", readEvents, ({ tag, data }) => eventFrame(tag, data, "length-prefixed")],
  ["salt-api's stream", readServerEvents, (e) => Buffer.from(`tag: ${e.tag}\ndata: ${JSON.stringify(e)}\n\n`)],
];

test.each(STREAMS)("%s gives the same events however it is split", async (_name, reader, write) => {
  const property = fc.asyncProperty(events, cuts, async (sent, at) => {
    expect(await readAll(reader, split(Buffer.concat(sent.map(write)), at))).toEqual(sent);
  });
  await fc.assert(property, RUNS);
});

test.each(STREAMS)("%s gives the events before any damage, and then ends or throws", async (_name, reader, write) => {
  const property = fc.asyncProperty(events, events, damage, cuts, async (whole, rest, changes, at) => {
    const tail = Buffer.concat(rest.map(write));
    for (const [index, byte] of changes) tail[index % tail.length] = byte;
    const read = [];
    const chunks = split(Buffer.concat([...whole.map(write), tail]), at);
    await readAll(reader, chunks, read).catch((error) => expect(error).toBeInstanceOf(Error));
    expect(read.slice(0, whole.length)).toEqual(whole);
  });
  await fc.assert(property, RUNS);
});

test("the salt command's answers are found among other lines, however they are split", () => {
  const property = fc.property(fc.array(mapping), cuts, (answers, at) => {
    const lines = answers.flatMap((answer) => ["[WARNING ] old", JSON.stringify({ web1: answer })]);
    const read = [];
    const reader = saltLineReader((line) => line.text === "[WARNING ] old" || read.push(line));
    for (const chunk of split(Buffer.from(["jid: 123", ...lines, ""].join("\n")), at)) reader(chunk);
    expect(read).toEqual([{ jid: "123" }, ...answers.map((answer) => ({ answers: [["web1", answer]] }))]);
  });
  fc.assert(property, RUNS);
});

test("Python's NaN and Infinity become null, but not inside text", () => {
  const property = fc.property(value, (data) => {
    expect(parsePythonJson(`[NaN, ${JSON.stringify(data)}, -Infinity]`)).toEqual([null, data, null]);
  });
  fc.assert(property, RUNS);
});

test("no event answers for a minion but its own return to this job", () => {
  const tags = fc.constantFrom("1/new", "1/ret/web10", "1/ret/web1/x", "1/prog/web1/0", "12/ret/web1", "2/ret/web1");
  const property = fc.property(fc.array(fc.tuple(tags, fc.jsonValue())), (heard) => {
    const job = new Job({ ids: ["web1"] }, { fun: "test.ping" });
    for (const [tag, junk] of heard)
      job.hear("1", {
        tag: `salt/job/${tag}`,
        data: () => ({ id: "web1", return: true, minions: junk, retcode: junk }),
      });
    expect([...job.answers]).toEqual([]);
  });
  fc.assert(property, RUNS);
});
