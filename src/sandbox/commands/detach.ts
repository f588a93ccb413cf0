import { messageOf } from "../../common/errors.js";
import { Exit } from "../exit.js";
import { startDetached } from "../processes.js";

/** With `-d`, runs this same command again, detached, and returns once it has started. */
export async function detach(name: string, args: string[]): Promise<void> {
  const rest = args.filter((arg) => arg !== "-d" && arg !== "--daemon");
  await startDetached([...process.execArgv, String(process.argv[1]), name, ...rest], process.env).catch((error) => {
    throw new Exit(1, `${name} did not start: ${messageOf(error)}`);
  });
}
