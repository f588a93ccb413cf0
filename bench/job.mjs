// The copy job: put a key pair, a minion file and a script on each host, and run the script.
import { createPublicKey, generateKeyPair } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import pLimit from "p-limit";
import { startHost } from "../test/lab/host.mjs";
import { CHECKOUT } from "../test/lab/servers.mjs";

export const MASTER = "salt.example.com";
export const SCRIPT = `#!/bin/sh
set -e
cd "$(dirname "$0")"
mkdir -p /etc/salt/pki/minion
cp minion.pem minion.pub /etc/salt/pki/minion/
cp minion /etc/salt/
`;

const KEPT_KEYS = join(CHECKOUT, ".tools/bench/keys");
const few = pLimit(4);
const started = [];

const publicHalf = (privateKey) => createPublicKey(privateKey).export({ type: "spki", format: "pem" });

/** Kept between runs, since two hundred of them take longer to make than to use. */
export async function readyMadeKeys(id) {
  const file = join(KEPT_KEYS, `${id}.pem`);
  if (!existsSync(file)) {
    const { privateKey } = await promisify(generateKeyPair)("rsa", { modulusLength: 2048 });
    mkdirSync(KEPT_KEYS, { recursive: true });
    writeFileSync(file, privateKey.export({ type: "pkcs1", format: "pem" }), { mode: 0o600 });
  }
  const privateKey = readFileSync(file, "utf8");
  return { privateKey, publicKey: publicHalf(privateKey) };
}

/** The first `count` hosts, each with an `id` and a key pair of its own. All rows share them. */
export function hostsOf(count) {
  while (started.length < count) {
    const id = `web${started.length}`;
    started.push(few(async () => ({ id, ...(await startHost()), keys: await readyMadeKeys(id) })));
  }
  return Promise.all(started.slice(0, count));
}

export async function stopHosts() {
  await Promise.all(started.splice(0).map(async (host) => (await host).stop()));
}

/** Throws unless each host holds its own id and key pair. Leaves the hosts bare again. */
export async function checkAndClear(hosts) {
  const check = async (host) => {
    const show = "for file in minion pki/minion/minion.pem pki/minion/minion.pub; do cat $file; echo @; done";
    const [minion, privateKey, publicKey] = (await host.must(`cd /etc/salt; ${show}; rm -rf /etc/salt /tmp/job`)).split(
      "@",
    );
    const keys = [privateKey, publicKey, host.keys.publicKey].map(publicHalf);
    const lines = minion.split("\n");
    if (new Set(keys).size > 1) throw new Error(`${host.id} does not hold the right key pair.`);
    if (!lines.includes(`id: ${host.id}`) || !lines.includes(`master: ${MASTER}`)) {
      throw new Error(`${host.id} has the wrong minion file:\n${minion}`);
    }
  };
  await Promise.all(hosts.map((host) => few(() => check(host))));
}
