#!/bin/sh
# Several hosts on one machine: network namespaces on a bridge, which vanish with the command.
set -eu

usage() {
    cat >&2 <<'TEXT'
usage: hosts.sh up N COMMAND...     make N hosts, and run COMMAND beside the bridge that joins them
       hosts.sh on K COMMAND...     under "up": run COMMAND on host K, counted from 0
       hosts.sh place R COMMAND...  under "up" and a launcher: the same, with R ranks on each host
       hosts.sh cut K               under "up": silently drop all that host K sends or is sent
       hosts.sh sever J K           under "up": the same, only between hosts J and K

Host K is called hostK, and its eth0 has the address 10.77.0.(K+1). For example:
       hosts.sh up 2 amrun -n 4 hosts.sh place 2 am-info
TEXT
    exit 2
}

make_hosts() {
    mkdir -p /run/netns
    mount -t tmpfs hosts /run/netns
    ip link set lo up
    ip link add switch up type bridge
    ip address add 10.77.0.254/24 dev switch
    for host in $(seq 0 $(($1 - 1))); do
        ip netns add "host$host"
        ip link add "port$host" master switch up type veth peer name eth0 netns "host$host"
        ip -n "host$host" -batch - <<TEXT
address add 10.77.0.$((host + 1))/24 dev eth0
link set lo up
link set eth0 up
TEXT
    done
    # A port forwards only once the kernel has noticed its carrier, up to a second later.
    while bridge link show | grep -qv 'state forwarding'; do sleep 0.02; done
}

# Dropping on arrival tells no sender that anything is wrong.
drop_at() {
    ip netns exec "host$1" nft "add table ip cut;
        add chain ip cut in { type filter hook input priority 0; };
        add rule ip cut in iifname eth0 $2 drop"
}

# A separate IPC namespace keeps UCX from finding the other hosts through shared memory.
run_on() {
    name=host$1
    shift
    # shellcheck disable=SC2016
    exec ip netns exec "$name" unshare --uts --ipc sh -c 'hostname "$0" && exec "$@"' "$name" "$@"
}

[ $# -ge 2 ] || usage
verb=$1 number=$2
shift 2
case $number in '' | *[!0-9]*) usage ;; esac
[ "$verb" = up ] || [ -n "${TEST_HOSTS-}" ] || usage
PATH=$PATH:/usr/sbin:/sbin

case $verb in
up)
    if [ $# = 0 ] || [ "$number" -lt 1 ] || [ "$number" -gt 253 ]; then usage; fi
    export TEST_HOSTS="$number"
    [ "$(id -u)" = 0 ] || exec unshare --map-root-user --net --mount "$0" unprivileged "$number" "$@"
    exec unshare --net --mount "$0" inside "$number" "$@"
    ;;
unprivileged | inside)
    [ "$verb" = inside ] || mount -t tmpfs run /run
    mount -t sysfs sysfs /sys
    make_hosts "$number"
    exec "$@"
    ;;
on) run_on "$number" "$@" ;;
place)
    rank=${PMI_RANK-${PMIX_RANK?hosts.sh place needs a launcher}}
    run_on $((rank / number % TEST_HOSTS)) "$@"
    ;;
cut)
    for host in $(seq 0 $((TEST_HOSTS - 1))); do
        match="ip saddr 10.77.0.$((number + 1))"
        [ "$host" != "$number" ] || match=
        drop_at "$host" "$match"
    done
    ;;
sever)
    [ $# = 1 ] || usage
    drop_at "$number" "ip saddr 10.77.0.$(($1 + 1))"
    drop_at "$1" "ip saddr 10.77.0.$((number + 1))"
    ;;
*) usage ;;
esac
