#!/bin/bash
# The lab master's `salt` command. It sends a ping itself, since starting Node for each would take a quarter of the
# run's time. Any other job goes to the stand-in's own command.
bin=${0%/*}
[[ $1 != --version ]] || exec echo "salt 3006.9"
mapfile -t words
if [[ "${words[*]: -4:2} ${words[-1]}" != "-L -- test.ping" ]]; then
  printf '%s\n' "${words[@]}" | "$bin/stand-in-salt" --args-stdin
  exit
fi
read -r host port <"$bin/address"
read -r key <"$bin/../var/cache/salt/master/.root_key"
if ! exec 3<>"/dev/tcp/$host/$port"; then
  echo "Salt request timed out. The master is not responding."
  exit 1
fi
printf '{"cmd":"publish","key":"%s","timeoutMs":20000,"job":{"tgt":["%s"],"tgt_type":"list","fun":"test.ping","arg":[]}}\n' \
  "$key" "${words[-2]//,/\",\"}" >&3
read -r sent <&3 && [[ $sent == *'"minions"'* ]] || exit 1
if [[ ! $sent =~ \"jid\":\"([0-9]+) ]]; then
  echo "No minions matched the target. No command was sent, no jid was assigned."
  exit 2
fi
echo "jid: ${BASH_REMATCH[1]}"
while read -r answer <&3 && [[ $answer =~ \"return\":true.*\"id\":(\"[^\"]+\") ]]; do
  echo "{${BASH_REMATCH[1]}: true}"
done
