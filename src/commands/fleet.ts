// The commands that look at a fleet, or log in to it, and change nothing.
import { SalternError } from "../common/errors.js";
import { statusText } from "../output/status.js";
import type { Attachment } from "../ssh/host.js";
import { type Command, selectionOf, targetsIn, usageError } from "./command.js";

function failIfIncomplete(errors: string[]): void {
  if (errors.length > 0) throw new SalternError("incomplete", errors.join("\n"));
}

export const status: Command = async (context) => {
  const found = await (await context.open()).status(selectionOf(context, targetsIn(context.words)));
  await (context.flags.out ? context.print(found) : context.printText(statusText(found)));
  failIfIncomplete(found.errors);
};

export const inventory: Command = async (context) => {
  const { format } = context.flags;
  if (!format) throw usageError("inventory needs a format.", "Add --format roster, ansible or ssh-config.");
  const { text, errors } = await (await context.open()).inventory({
    ...selectionOf(context, targetsIn(context.words)),
    format,
  });
  await context.printText(text.trimEnd(), { verbatim: true });
  failIfIncomplete(errors);
};

/** While a session has it, each key goes to the host as it is typed, Ctrl-C included. */
function ownTerminal(): Attachment["terminal"] {
  const { stdin, stdout } = process;
  if (!stdin.isTTY || !stdout.isTTY) return undefined;
  return {
    ...{ type: process.env.TERM || "dumb", columns: stdout.columns, rows: stdout.rows },
    attach(resize) {
      const onResize = (): void => resize(stdout.columns, stdout.rows);
      stdin.setRawMode(true);
      stdout.on("resize", onResize);
      return () => {
        stdout.off("resize", onResize);
        stdin.setRawMode(false);
      };
    },
  };
}

export const ssh: Command = async (context) => {
  const [name, ...words] = context.words;
  if (!name) throw usageError("ssh needs the name of a machine.", "Write: saltern ssh NAME [-- COMMAND]");
  const { stdin, stdout, stderr } = process;
  // As with ssh, the words are joined, and the host's shell splits them again.
  const session = { command: words.length > 0 ? words.join(" ") : undefined, terminal: ownTerminal() };
  const options = { ...selectionOf(context, []), name, ...session, stdin, stdout, stderr };
  return { exitCode: await (await context.open()).ssh(options) };
};
