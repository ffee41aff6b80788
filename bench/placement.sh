#!/bin/sh
# What am-tune --place gains on a halo exchange and on the transpose, in two racks of two hosts.
set -eu

usage() {
    cat <<'TEXT'
usage: placement.sh [BUILD_DIRECTORY]
Runs 24 ranks on four network namespaces, over UCX and TCP. tc tbf limits each host to 400 Mbit/s,
and the link between the racks, which all their traffic shares, to 200. It measures the links, traces
each program, maps it, and then times it round-robin, in blocks and mapped, ROUNDS (2) times.
TEXT
}

case ${1-} in -h | --help) usage && exit ;; esac
hosts=$(cd "$(dirname "$0")/.." && pwd)/tests/hosts/hosts.sh
build=${1-build}
if [ ! -x "$build/am-tune" ]; then
    echo "placement.sh: $build/am-tune is not built" >&2
    usage >&2
    exit 2
fi
[ -n "${TEST_HOSTS-}" ] || exec "$hosts" up 4 "$0" "$build"
export AM_UCX_DEVICES=eth0 UCX_TLS=tcp,self LC_ALL=C
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM

limit() { # DEVICE MBIT [PREFIX...]
    device=$1 rate=$2
    shift 2
    "$@" tc qdisc replace dev "$device" root tbf rate "${rate}mbit" burst 72kb limit 16mb
}

# Hosts 0 and 1 stay on the first switch, and 2 and 3 move to a second.
make_racks() {
    ip link add rack up type bridge
    ip link add uplink0 master switch type veth peer name uplink1
    for port in uplink1 port2 port3; do ip link set "$port" master rack; done
    for end in uplink0 uplink1; do
        ip link set "$end" up
        limit "$end" 200
    done
    for host in 0 1 2 3; do
        limit eth0 400 "$hosts" on $host
        # BBR, the default of some kernels, paces by its own guess and leaves a link idle.
        "$hosts" on $host ip route change 10.77.0.0/24 dev eth0 congctl reno
    done
    while bridge link show | grep -qv 'state forwarding'; do sleep 0.02; done
}

run() { # PLACEMENT PROGRAM
    placement=$1
    case $2 in
    halo) set -- "$build/bench/halo" --face 131072 --repeat 4 ;;
    transpose) set -- "$build/examples/transpose" --shape 96x96x96 --from 2x1x12 --to 2x12x1 --repeat 4 ;;
    esac
    # shellcheck disable=SC2016
    case $placement in
    round_robin) "$build/amrun" -n 24 "$hosts" place 1 "$@" ;;
    block) "$build/amrun" -n 24 "$hosts" place 6 "$@" ;;
    mapped) "$build/amrun" --map "$work/job.map" sh -c 'exec "$0" on "${AMRUN_HOST#host}" "$@"' "$hosts" "$@" ;;
    esac
}

make_racks
# It exits with 1 if it finds slow links, which it should.
"$build/amrun" -n 4 "$hosts" place 1 "$build/am-tune" --screen --quick --output "$work/links.json" \
    >/dev/null || [ -s "$work/links.json" ]
for program in halo transpose; do
    (export AM_TRACE="$work/$program" && run round_robin $program >/dev/null)
    "$build/am-tune" --place --trace "$work/$program" --links "$work/links.json" \
        --ranks-per-host 6 --output "$work/job" | sed -n "s/^map:/${program}_map:/p"
    echo "${program}_hosts: $(xargs <"$work/job.hosts")"
    for _ in $(seq "${ROUNDS-2}"); do
        for placement in round_robin mapped block; do
            results=$(run $placement $program)
            echo "$results" | sed -n "s/^microseconds_per_exchange/${program}_${placement}_us/p"
        done
    done
done
