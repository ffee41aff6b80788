#!/bin/sh
# place.sh R COMMAND...: in the guest and under amrun, runs COMMAND with R ranks on each host.
# A host is a name, and alternate hosts are on opposite ends of the wire.
host=$((PMI_RANK / $1))
shift
export AM_VERBS_DEVICE=rxe$((host % 2))
# shellcheck disable=SC2016
exec unshare --uts --ipc sh -c 'echo "$0" >/proc/sys/kernel/hostname && exec "$@"' "host$host" "$@"
