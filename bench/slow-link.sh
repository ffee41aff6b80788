#!/bin/sh
# How much communication the applications hide on a link that is as slow as their computation.
set -eu

usage() {
    cat <<'TEXT'
usage: slow-link.sh [BUILD_DIRECTORY [matmul | bfs]...]
       slow-link.sh --at MBIT COMMAND...
Runs two ranks in two network namespaces, over UCX and TCP, on a link limited by tc tbf.
The environment may set SIZE (4096), SCALE (20), ROOTS (5) and ROUNDS (3 for matmul, 1 for bfs).
The second form runs a launcher of your own on such a link, as "hosts.sh up 2" would.
TEXT
}

case ${1-} in -h | --help) usage && exit ;; esac
hosts=$(cd "$(dirname "$0")/.." && pwd)/tests/hosts/hosts.sh

# The bucket holds one of the kernel's 64 KiB segments. What an idle link saves up in it would pass
# for speed in the separate phases. BBR, the default of some kernels, paces by its own guess at the
# rate and leaves the link idle.
limit_link() {
    for host in 0 1; do
        "$hosts" on $host tc qdisc replace dev eth0 root tbf rate "${1}mbit" burst 72kb limit 16mb
        "$hosts" on $host ip route change 10.77.0.0/24 dev eth0 congctl reno
    done
}

if [ "${1-}" = --at ] && [ $# -ge 3 ]; then
    [ -n "${TEST_HOSTS-}" ] || exec "$hosts" up 2 "$0" "$@"
    limit_link "$2"
    shift 2
    exec "$@"
fi

build=${1-build}
[ $# = 0 ] || shift
[ $# != 0 ] || set -- matmul bfs
for application; do
    if [ ! -x "$build/am-$application" ]; then
        echo "slow-link.sh: $build/am-$application is not built" >&2
        usage >&2
        exit 2
    fi
done
[ -n "${TEST_HOSTS-}" ] || exec "$hosts" up 2 "$0" "$build" "$@"
export AM_TRANSPORT=ucx AM_UCX_DEVICES=eth0 UCX_TLS=tcp,self LC_ALL=C
newline='
'

run() {
    results=$("$build/amrun" -n 2 "$hosts" place 1 "$build/am-$application" "$@")
}

multiply() {
    run --size "${SIZE-4096}" --panel 128 "$@"
}

search() {
    run --scale "$1" --roots "$2" --top-down --compare-overlap
}

result() {
    echo "$results" | awk -v key="$1:" '$1 == key { print $2 }'
}

progress() {
    [ ! -t 2 ] || printf '\r\033[K%s' "$1" >&2
}

bytes_sent() {
    "$hosts" on 0 tc -s qdisc show dev eth0 | awk '$1 == "Sent" { print $2 }'
}

# These print the link's rate, the times of computation, of communication and of both together, and
# whether the machine kept its speed.

# Communication time is nearly inverse to the rate, so one correction is enough. A smaller graph
# finds it sooner.
time_bfs() {
    limit_link 500
    search $((${SCALE-20} - 1)) 1
    rate=$(awk "BEGIN { print 1 + int(500 * $(result communication_time) / $(result compute_time)) }")
    limit_link "$rate"
    search "${SCALE-20}" "${ROOTS-5}"
    echo "$rate $(result compute_time) $(result communication_time) $(result overlapped_time) steady"
}

# Neither phase gets credit for being slow. Communication is the time that its bytes need on the
# wire, and if dgemm ran faster with overlap than without, the machine did, so that time counts.
time_matmul() {
    limit_link 10000
    before=$(bytes_sent)
    multiply --no-overlap
    alone=$(result compute_time) mbits=$(awk "BEGIN { print ($(bytes_sent) - $before) * 8e-6 }")
    rate=$(awk "BEGIN { print 1 + int($mbits / $alone) }")
    limit_link "$rate"
    multiply
    echo "$rate $alone $(result compute_time) $mbits $(result time)" |
        awk '{ print $1, ($2 < $3 ? $2 : $3), $4 / $1, $5,
            ($3 > $2 * 0.95 && $3 < $2 * 1.05 ? "steady" : "unsteady") }'
}

median() {
    printf %s "$samples" | cut -d ' ' -f "$1" | sort -g |
        awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

# A virtual machine's dgemm can halve its speed from one run to the next. Such a round is replaced,
# and counts only if no round was steady.
take_rounds() {
    samples='' unsteady='' round=0 steady=0
    while [ "$steady" -lt "$1" ] && [ "$round" -lt $(($1 * 2)) ]; do
        round=$((round + 1))
        progress "$application: round $round"
        times=$("time_$application")
        sample=$(echo "$times" | awk '{ print $1, $2, $3, $4, ($2 + $3 - $4) / ($2 < $3 ? $2 : $3) }')
        case $times in
        *unsteady) unsteady="$unsteady$sample$newline" ;;
        *) samples="$samples$sample$newline" steady=$((steady + 1)) ;;
        esac
    done
    samples=${samples:-$unsteady}
    progress ""
}

measure() {
    rounds=3
    [ "$application" = matmul ] || rounds=1 # a search repeats itself
    take_rounds "${ROUNDS-$rounds}"
    echo "${application}_steady_rounds: $steady of $round"
    printf %s "$samples" | awk -v name="$application" '{ printf "%s_round_%d_hidden: %.3f\n", name, NR, $5 }'
    echo "$application $(median 1) $(median 2) $(median 3) $(median 4) $(median 5)" | awk '{
        printf "%s_link_mbit: %d\n", $1, $2
        printf "%s_compute_time: %.4g\n%s_communication_time: %.4g\n", $1, $3, $1, $4
        printf "%s_overlapped_time: %.4g\n%s_hidden_share: %.2f\n", $1, $5, $1, $6
    }'
}

for application; do measure; done
