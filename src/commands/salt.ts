import { text } from "node:stream/consumers";
import { isMapping } from "../common/data.js";
import { describeError, SalternError } from "../common/errors.js";
import type { Reporter } from "../common/events.js";
import { formatProblem } from "../common/problem.js";
import { maskDeep } from "../common/secrets.js";
import { answer, type SaltReply, type SaltRequest } from "../fleet/salt/requests.js";
import { planSaltSetup } from "../fleet/salt/setup.js";
import { type Command, refuseWords, usageError } from "./command.js";

export const saltSetup: Command = async ({ flags, words, signal, reporter, planned, ask, printText }) => {
  refuseWords(words, "salt-setup");
  const { changes, notes } = await planSaltSetup({ configDir: flags["config-dir"], reporter, signal });
  const plan = changes.map(({ description }) => `- ${description}`).join("\n");
  if (changes.length === 0) await printText("Salt's cloud runner, module and states use saltern. Nothing was changed.");
  else if (planned.dryRun) await printText(plan);
  else if (await ask(plan)) {
    for (const change of changes) await change.apply();
    await printText(["Salt's cloud runner, module and states now use saltern.", ...notes].join("\n"));
  }
};

async function readRequest(): Promise<SaltRequest> {
  const fault = usageError("stdin is not a request of the Salt extension.", "See docs/from-salt.md.");
  const input = process.stdin.isTTY ? "" : await text(process.stdin);
  try {
    const request = JSON.parse(input);
    if (typeof request.function === "string" && isMapping(request.arguments)) return request;
  } catch {
    // The parser's own message would quote the input, which may hold secrets.
  }
  throw fault;
}

const FLAGS_AS_ARGUMENTS = {
  "--replace-key": "replace_key=True",
  "--on-error": "on_error=POLICY",
  "--fleet": "fleet=NAME",
};

/** Advice names the command's flags, which cannot be typed in Salt. */
function withArgumentNames(comment: string): string {
  const named = Object.entries(FLAGS_AS_ARGUMENTS).filter(([flag]) => comment.includes(flag));
  return [comment, ...named.map(([flag, argument]) => `In Salt, ${flag} is written ${argument}.`)].join("\n");
}

/** The reply is JSON on stdout, whatever output the configuration asks for. */
export const saltRequest: Command = async (context) => {
  refuseWords(context.words, "salt-request");
  const request = await readRequest();
  const warnings: string[] = [];
  const reporter: Reporter = (event) => {
    if (event.type === "warning" && event.problem.code === "no-such-machine" && request.function === "absent") return;
    if (event.type === "warning") warnings.push(formatProblem(event.problem));
    context.reporter(event);
  };
  const reply = await answer(request, (additions) => context.open({ additions, reporter }), context.signal).catch(
    (error): SaltReply => ({ ok: false, output: {}, changes: {}, comment: describeError(error) }),
  );
  const line = `${JSON.stringify(maskDeep({ ...reply, comment: withArgumentNames(reply.comment), warnings }))}\n`;
  await new Promise((resolve) => process.stdout.write(line, resolve));
  if (!reply.ok) throw new SalternError("request-failed", reply.comment);
};
