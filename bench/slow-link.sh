#!/bin/sh
# How much communication the applications hide on a link that is as slow as their computation.
set -eu

usage() {
    cat <<'TEXT'
usage: slow-link.sh [BUILD_DIRECTORY [matmul | bfs]...]
Runs two ranks in two network namespaces, over UCX and TCP, on a link limited by tc tbf.
The environment may set SIZE (4096), SCALE (19), ROOTS (6) and ROUNDS (3).
TEXT
}

case ${1-} in -h | --help) usage && exit ;; esac
hosts=$(cd "$(dirname "$0")/.." && pwd)/tests/hosts/hosts.sh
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

# The bucket holds two of the kernel's 64 KiB segments, so that an idle link saves up little.
limit_link() {
    for host in 0 1; do
        "$hosts" on $host tc qdisc replace dev eth0 root tbf rate "${1}mbit" burst 128kb limit 16mb
    done
}

run() {
    case $application in
    matmul) set -- --size "${SIZE-4096}" --panel 128 "$@" ;;
    bfs) set -- --scale "${SCALE-19}" --roots "${ROOTS-6}" --top-down "$@" ;;
    esac
    results=$("$build/amrun" -n 2 "$hosts" place 1 "$build/am-$application" "$@")
}

result() {
    echo "$results" | awk -v key="^($1):" '$1 ~ key { print $2 }'
}

progress() {
    [ ! -t 2 ] || printf '\r\033[K%s' "$1" >&2
}

median() {
    printf %s "$samples" | cut -d ' ' -f "$1" | sort -g |
        awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2 }'
}

# Communication time is nearly inverse to the rate, so two corrections are enough.
find_rate() {
    rate=500
    for _ in 1 2; do
        progress "$application: trying $rate Mbit/s"
        limit_link "$rate"
        run --no-overlap
        rate=$(awk "BEGIN { print 1 + int($rate * $(result communication_time) / $(result compute_time)) }")
    done
    limit_link "$rate"
}

measure() {
    find_rate
    samples=
    for round in $(seq "${ROUNDS-3}"); do
        progress "$application: round $round at $rate Mbit/s"
        run --no-overlap
        phases="$(result compute_time) $(result communication_time)"
        run
        samples="$samples$phases $(result 'time|bfs_mean_time')
"
    done
    progress ""
    echo "$application $rate $(median 1) $(median 2) $(median 3)" | awk '{
        printf "%s_link_mbit: %d\n", $1, $2
        printf "%s_compute_time: %.4g\n%s_communication_time: %.4g\n", $1, $3, $1, $4
        printf "%s_overlapped_time: %.4g\n", $1, $5
        printf "%s_hidden_share: %.2f\n", $1, ($3 + $4 - $5) / ($3 < $4 ? $3 : $4)
    }'
}

for application; do measure; done
