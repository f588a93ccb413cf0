import { isMapping, type Mapping } from "../../../src/common/data.js";
import { messageOf } from "../../../src/common/errors.js";
import { newJid } from "../../../src/common/jid.js";
import { cannot, SALT_VERSION } from "../../../src/sandbox/exit.js";
import type { Job } from "../../../src/sandbox/job.js";
import { publish } from "../../../src/sandbox/master/client.js";
import type { Options } from "../../../src/sandbox/options.js";
import { fireEvent } from "./bus.js";
import { HttpError } from "./http-error.js";
import { permits, type Session } from "./sessions.js";
import { runWheel } from "./wheel.js";

/** Runs one command of a request, for the `local`, `wheel` and `runner` clients. */
export async function runCommand(options: Options, session: Session, command: Mapping): Promise<unknown> {
  const [client, fun] = [String(command.client), String(command.fun)];
  if (![options.netapi_enable_clients].flat().includes(client)) {
    const fix = "Add to 'netapi_enable_clients' master config option to enable.";
    throw new HttpError(400, `Client disabled: '${client}'. ${fix}`);
  }
  if (!permits(session, client, fun)) throw new HttpError(401, "Authorization error occurred.");
  if (client === "local") return runJob(options, command);
  if (client !== "wheel" && client !== "runner") throw new HttpError(400, cannot(`serve the ${client} client`));
  const args = { ...command, ...(isMapping(command.kwarg) && command.kwarg) };
  const outcome = await (client === "wheel" ? runWheel : runRunner)(options, fun, args).then(
    (value) => ({ success: true, return: value }),
    (error) => ({ success: false, return: `Exception occurred in ${client} ${fun}: ${messageOf(error)}` }),
  );
  if (client === "runner" && !command.full_return) return outcome.return;
  const jid = newJid();
  const data = { fun: `${client}.${fun}`, jid, user: session.user, ...outcome };
  return { tag: client === "wheel" ? `salt/wheel/${jid}` : `salt/run/${jid}/ret`, data };
}

async function runJob(options: Options, command: Mapping): Promise<Mapping> {
  const { tgt, tgt_type = "glob", fun, jid, arg = [], kwarg, timeout = 5, full_return } = command;
  const keywords = isMapping(kwarg) && Object.keys(kwarg).length > 0 ? [{ ...kwarg, __kwarg__: true }] : [];
  const job = { tgt, tgt_type, fun, jid, arg: [...[arg].flat(), ...keywords] } as Job;
  const sent = await publish(options, job, Number(timeout) * 1000);
  return Object.fromEntries(
    sent.minions.map((id) => {
      const answer = sent.returns.get(id);
      if (!answer) return [id, false];
      return [id, full_return ? { ret: answer.return, retcode: answer.retcode, jid: sent.jid } : answer.return];
    }),
  );
}

async function runRunner(options: Options, fun: string, { arg, tag, data }: Mapping): Promise<unknown> {
  if (fun === "salt.cmd" && [arg].flat()[0] === "test.version") return SALT_VERSION;
  if (fun !== "event.send") throw new Error(cannot(`run the runner ${fun}`));
  if (!tag) throw new Error("Empty tag.");
  await fireEvent(options, String(tag), isMapping(data) ? data : {});
  return true;
}
