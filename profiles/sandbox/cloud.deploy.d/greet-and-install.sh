#!/bin/sh
set -e
echo "Setting up {{ vm.name }}"
# On a sandbox host, this takes the place of salt-bootstrap.
sandbox-bootstrap "$@"
