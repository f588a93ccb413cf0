#!/bin/bash
# The lab master's `salt-key -c DIR -y -d ID`, which is all that saltern asks of it, without a start of Node.
root=${0%/bin/*}
[[ "$3 $4" == "-y -d" ]] && rm "$root/etc/salt/pki/master/minions_denied/$5" && : >"$root/var/cache/salt/master/.dfn"
