// One moto server for this process. It ends when the process does.
import { spawn } from "node:child_process";
import { join } from "node:path";
import { labPath } from "../servers.mjs";

const UNTIL_STDIN_ENDS = "exec 3<&0; (read _ <&3; kill $$) >/dev/null 2>&1 & exec moto_server -H 127.0.0.1 -p 0";

let started;
let queue = Promise.resolve();

function start() {
  const env = {
    PATH: labPath(),
    AWS_EC2_METADATA_DISABLED: "true",
    MOTO_AMIS_PATH: join(import.meta.dirname, "images.json"),
  };
  const child = spawn("sh", ["-c", UNTIL_STDIN_ENDS], { env, stdio: ["pipe", "ignore", "pipe"] });
  return new Promise((resolve, reject) => {
    let log = "";
    child.on("error", reject).on("exit", () => reject(new Error(`moto did not start:\n${log}`)));
    child.stderr.on("data", function read(chunk) {
      log += chunk;
      const url = /Running on (http:\/\/127\.0\.0\.1:\d+)\s/.exec(log)?.[1];
      if (!url) return;
      child.stderr.off("data", read).resume();
      for (const handle of [child, child.stdin, child.stderr]) handle.unref();
      resolve(url);
    });
  });
}

/** Gives `{status, xml}`. Requests go one at a time, since moto has no locks. */
export function askOwnMoto({ account, region, service = "ec2" }, params) {
  started ??= start();
  const reply = queue.then(async () => {
    const authorization = `AWS4-HMAC-SHA256 Credential=lab/20260101/${region}/${service}/aws4_request, Signature=0`;
    const response = await fetch(await started, {
      method: "POST",
      headers: { authorization, "x-moto-account-id": account },
      body: new URLSearchParams({ Version: "2016-11-15", ...params }),
    });
    return { status: response.status, xml: await response.text() };
  });
  // The caller gets the failure; the queue only needs to know that the request is over.
  queue = reply.catch(() => {});
  return reply;
}

/** The same, of the run's shared moto if there is one. */
export async function askMoto(...request) {
  if (!process.env.SALTERN_LAB_MOTO) return askOwnMoto(...request);
  const response = await fetch(process.env.SALTERN_LAB_MOTO, { method: "POST", body: JSON.stringify(request) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
