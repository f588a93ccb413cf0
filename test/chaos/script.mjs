// The deploy script, which misbehaves as its environment tells it to.
const AWAIT_LINK = `for _ in $(seq 300); do grep -qs "ready to receive" "$root/var/log/salt/minion" && break; sleep 0.1; done`;
const MINION = '"$(cat "$root/var/run/salt-minion.pid")"';

/** Shell text to run before and after the install. */
const FAULTS = {
  "script-lies": ["exit 0"],
  "script-starts-nothing": ['set -- -X "$@"'],
  "script-fails": ["exit 3"],
  "script-fails-late": ["", 'cat "$root/etc/salt/pki/minion/minion.pem"; exit 3'],
  "script-hangs": ["sleep 1000"],
  "script-hangs-late": ["", "sleep 1000"],
  "minion-dies": ["", `kill -KILL ${MINION}`],
  "minion-freezes": ["", `${AWAIT_LINK}; kill -STOP ${MINION}`],
  "minion-wrong-key": ['rm -f "$uploads/minion.pem" "$uploads/minion.pub"; wrong_keys'],
  "minion-wrong-id": [`sed -i 's/^id:.*/id: impostor/' "$uploads/minion"`],
};

const BEFORE_START = /^running\(\) .*/m;
/** Makes the installed commands those of the release that the arguments end in, if they do. */
const PLAY_VERSION = `for version; do :; done
case \${version:-} in 3???.*) sed -i "s/ 3006\\.0 / $version /; 1a export SALTERN_STAND_IN_VERSION=$version" "$bin"/salt* ;; esac`;

export const SCRIPT_FAULTS = Object.keys(FAULTS);
/** What a script prints, before its fault's name, to show that the fault has struck. */
export const STRUCK = "chaos-fault:";

export function deployScript(install, wrongPair) {
  const branches = (index) =>
    Object.entries(FAULTS)
      .filter(([, texts]) => texts[index])
      .map(([name, texts]) => `  ${name}) echo ${STRUCK}${name}; ${texts[index]} ;;`)
      .join("\n");
  return `#!/bin/sh
root=\${SALTERN_SANDBOX_ROOT:-} uploads=$(dirname "$0")
wrong_keys() {
  printf %s '${wrongPair.privateKey}' >"$uploads/minion.pem"
  printf %s '${wrongPair.publicKey}' >"$uploads/minion.pub"
}
echo "Careless scripts print their secrets: $API_TOKEN"
case $FAULT in
${branches(0)}
esac
(
${install.replace(BEFORE_START, (line) => `${PLAY_VERSION}\n${line}`)}
) || exit
case $FAULT in
${branches(1)}
esac
`;
}
