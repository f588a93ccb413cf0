// A minion's key is in two places, the host and the master, and no one write changes both. If saltern dies between
// the two, the host itself finds out which pair the master accepts, and keeps that one.
import { randomUUID } from "node:crypto";
import { SalternError } from "../../../common/errors.js";
import { withDeadline } from "../../../common/wait.js";
import { sh } from "../../../ssh/quote.js";
import { layoutOf } from "../../layout.js";
import type { HostAccess } from "../platform.js";
import { UNDONE } from "./files.js";
import { controlScript } from "./services.js";
import { asRoot, FIND_SALT } from "./shell.js";

/** The pause lets the commands of the lost connection end. With no pair that signs in, the first one goes back. */
const CHOOSE = `
sleep 2
signs_in() { salt-call -c "$config" -l quiet test.ping; }
use() {
  in_charge || exit 0
  for file in minion.pem minion.pub; do
    saved=$dir/$file$1
    [ -f "$saved" ] || saved=$dir/$file
    cp -pP "$saved" "$pki/.$file.saltern-ready" && mv -f "$pki/.$file.saltern-ready" "$pki/$file"
  done
}
in_charge || exit 0
[ -f "$dir/minion.pem" ] || { rm "$dir/.guard"; rmdir "$dir"; exit 0; }
signs_in || { [ -f "$dir/minion.pem${UNDONE}" ] && use ${UNDONE} && signs_in; } || use ''
in_charge || exit 0`;

export async function guardKeys(access: HostAccess, backupDir: string): Promise<() => void> {
  const layout = layoutOf(access.spec);
  // A later run's guard writes its own token, and a run that ends well removes the folder. Either relieves this one.
  const token = randomUUID();
  const script = [
    FIND_SALT,
    sh`dir=${backupDir} config=${layout.configDir} pki=${layout.pkiDir}
in_charge() { [ "$(cat "$dir/.guard")" = ${token} ]; }
trap '' HUP PIPE
{ [ -d "$dir" ] || mkdir -m 700 "$dir"; } && echo ${token} >"$dir/.guard" && echo ready || exit
read -r nothing
exec </dev/null >/dev/null 2>&1
in_charge || exit 0`,
    CHOOSE,
    controlScript(layout, ["stop", "minion"], ["start", "minion"]),
  ].join("\n");
  const options = asRoot(access, "the guard of the minion's keys");
  // The stream must outlast an interrupt, since the undo that follows one changes the keys too.
  const over = new AbortController();
  const release = (): void => over.abort();
  try {
    await withDeadline(options.subject, options, async (signal) => {
      const stream = await (await access.host(signal)).open(script, { ...options, signal: over.signal });
      if ((await stream.iterator({ destroyOnReturn: false }).next()).done)
        throw new SalternError("host-command-failed", `The host could not write to ${backupDir}.`);
    });
    return release;
  } catch (error) {
    release();
    throw error;
  }
}
