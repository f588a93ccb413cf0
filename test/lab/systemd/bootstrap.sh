#!/bin/sh
# The tests' own bootstrap-salt: its flags, its install types `stable` and `onedir`, and its order of work.
set -eu
export DEBIAN_FRONTEND=noninteractive
fail() { echo " * ERROR: $1" >&2; exit 1; }
info() { echo " *  INFO: $1"; }

uploads='' seeds='' force='' keep='' start=yes add_source=yes config_only='' pause=0
minion=salt-minion master='' syndic='' api=''
while getopts ':c:k:s:T:FKMSWNXCrdnDPU' flag; do
  case $flag in
    c) uploads=$OPTARG ;;
    k) seeds=$OPTARG ;;
    s) pause=$OPTARG ;;
    F) force=yes ;;
    K) keep=yes ;;
    M) master=salt-master ;;
    S) syndic=salt-syndic ;;
    W) api=salt-api ;;
    N) minion='' ;;
    X) start='' ;;
    C) config_only=yes force=yes ;;
    r) add_source='' ;;
    : | '?') fail "This script does not take -$OPTARG." ;;
  esac
done
shift $((OPTIND - 1))
version=${2:-latest}
case ${1:-stable} in stable | onedir | latest) ;; *) fail "There is no install type $1." ;; esac
case $version in latest | 3[0-9][0-9][0-9] | 3[0-9][0-9][0-9].[0-9]*) ;; *) fail "There is no version $version." ;; esac
[ $# -le 2 ] || fail "Too many arguments: $*"

if [ -n "$add_source" ] && [ -z "$config_only" ]; then
  info "Adding Salt's repository"
  download() { curl -fsSL -o "$1" "$2" || fail "$2 could not be downloaded."; }
  download /etc/apt/sources.list.d/salt.sources \
    https://github.com/saltstack/salt-install-guide/releases/latest/download/salt.sources
  download /etc/apt/keyrings/salt-archive-keyring.pgp \
    https://packages.broadcom.com/artifactory/api/security/keypair/SaltProjectKey/public
  # As in release 2025.09.03, only these two lines are known as lines.
  case $version in 3006 | 3007) version="$version.*" ;; esac
  [ "$version" = latest ] ||
    printf 'Package: salt-*\nPin: version %s\nPin-Priority: 1001\n' "$version" >/etc/apt/preferences.d/salt-pin-1001
fi

place() { # FILE FOLDER MODE
  [ -f "$1" ] || return 0
  [ -d "$2" ] || (mkdir -p /etc/salt && umask 077 && mkdir -p "$2")
  if [ -e "$2/${1##*/}" ] && [ -z "$force" ]; then
    echo " *  WARN: Not overwriting $2/${1##*/}"
    return 0
  fi
  install -m "$3" "$1" "$2/"
  [ -n "$keep" ] || rm "$1"
}
if [ -n "$uploads" ]; then
  [ -d "$uploads" ] || fail "The configuration directory $uploads does not exist."
  place "$uploads/grains" /etc/salt 644
  for daemon in $minion ${master:-${syndic:+salt-master}}; do
    role=${daemon#salt-}
    place "$uploads/$role" /etc/salt 644
    place "$uploads/$role.pem" "/etc/salt/pki/$role" 400
    place "$uploads/$role.pub" "/etc/salt/pki/$role" 664
  done
  place "$uploads/master_sign.pub" /etc/salt/pki/minion 664
fi
[ -z "$seeds" ] || for key in "$seeds"/*; do place "$key" /etc/salt/pki/master/minions 664; done

if [ -z "$config_only" ]; then
  info "Installing $master $minion $syndic $api"
  apt-get update || fail "apt-get update failed."
  apt-get install -y -o DPkg::Options::=--force-confold $master $minion $syndic $api || fail "apt-get install failed."
fi

if [ -n "$start" ]; then
  sleep "$pause"
  for daemon in $master $minion $syndic; do systemctl restart "$daemon" || fail "$daemon did not start."; done
  sleep "$pause"
fi
info "Salt installed!"
