// Runs the library for one request after another. After each step's event it stands still until descriptor 4 says go on.
import { readSync, writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const { openSaltern } = await import(pathToFileURL(process.argv[2]));
let controller;
let interrupted;

function say(message) {
  const bytes = Buffer.from(`${JSON.stringify(message)}\n`);
  for (let sent = 0; sent < bytes.length; ) sent += writeSync(3, bytes, sent);
}

function reporter(event) {
  say({ event });
  if (!event.type.startsWith("step-")) return;
  const reply = Buffer.alloc(1);
  readSync(4, reply);
  if (reply.toString() === "!") interrupted();
}

async function serve({ configDir, goal, options }) {
  controller = new AbortController();
  interrupted = controller.abort.bind(controller, undefined);
  const saltern = await openSaltern({ configDir, reporter });
  const ending = await saltern[goal]({ ...options, signal: controller.signal }).then(
    (result) => ({ result }),
    (error) => ({
      thrown: error.stack,
      named: error.name === "AbortError" || /^[a-z-]+$/.test(error.code ?? error.problems?.[0].code ?? ""),
    }),
  );
  await saltern.close();
  say(ending);
}

createInterface({ input: process.stdin })
  .on("line", (line) => (line === "interrupt" ? interrupted() : serve(JSON.parse(line))))
  .on("close", () => process.exit());
say({ ready: true });
