#!/bin/sh
# Real faults for am-tune to find, among the hosts that tests/hosts/hosts.sh has made.
set -eu

usage() {
    cat >&2 <<'TEXT'
usage: plant.sh links MBIT                 limit what every host sends
       plant.sh link FROM TO MBIT          limit what one host sends to another
       plant.sh host K PERCENT COMMAND...  under a launcher with one rank a host: run COMMAND there,
                                           and let host K's run only that share of the time
TEXT
    exit 2
}

hosts=$(dirname "$0")/../hosts/hosts.sh
if [ $# -lt 2 ] || [ -z "${TEST_HOSTS-}" ]; then usage; fi

# A small bucket, since a real link saves up nothing while it is idle.
limit() {
    "$hosts" on "$1" tc qdisc replace dev eth0 parent "$2" tbf rate "${3}mbit" burst 8kb limit 16mb
}

# Stops and continues the process, as cpulimit does. It needs no privilege, unlike a CPU quota.
throttle() {
    running=$(printf '0.%04d' $(($1 * 4))) stopped=$(printf '0.%04d' $((400 - $1 * 4)))
    shift
    "$@" &
    while kill -STOP $! 2>/dev/null; do
        sleep "$stopped"
        kill -CONT $! 2>/dev/null || break
        sleep "$running"
    done
    wait $!
}

case $1 in
links) for host in $(seq 0 $((TEST_HOSTS - 1))); do limit "$host" root "$2"; done ;;
link)
    [ $# = 4 ] || usage
    # htb only picks the traffic out; what its filter does not match goes straight through.
    "$hosts" on "$2" tc qdisc replace dev eth0 root handle 1: htb
    "$hosts" on "$2" tc class add dev eth0 parent 1: classid 1:1 htb rate 10gbit quantum 65536
    limit "$2" 1:1 "$4"
    "$hosts" on "$2" tc filter add dev eth0 parent 1: protocol ip u32 \
        match ip dst "10.77.0.$(($3 + 1))" flowid 1:1
    ;;
host)
    slow=$2 percent=$3
    shift 3
    [ "${PMI_RANK-${PMIX_RANK-}}" = "$slow" ] || exec "$hosts" place 1 "$@"
    throttle "$percent" "$hosts" place 1 "$@"
    ;;
*) usage ;;
esac
