#!/bin/sh
# What am-tune finds and gains, on one host and among network namespaces with real faults.
set -eu

usage() {
    cat <<'TEXT'
usage: tuning.sh [BUILD_DIRECTORY [local | limited | screen]...]
  local    two ranks of one host: the model, tuned beside default, and predictions of traces
  limited  the same for four hosts that each send at most MBIT (200) Mbit/s
  screen   eight healthy hosts, and then with one slow link and one slow host
It needs 'make tests/tune/patterns' beside the commands.
TEXT
}

case ${1-} in -h | --help) usage && exit ;; esac
tests=$(cd "$(dirname "$0")/../tests" && pwd)
hosts=$tests/hosts/hosts.sh plant=$tests/tune/plant.sh
build=${1-build}
[ $# = 0 ] || shift
[ $# != 0 ] || set -- local limited screen
for program in amrun am-bench am-bfs am-matmul am-tune tests/tune/patterns; do
    if [ ! -x "$build/$program" ]; then
        echo "tuning.sh: $build/$program is not built" >&2
        usage >&2
        exit 2
    fi
done
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export LC_ALL=C

ranks=${TEST_HOSTS-2}

launch() {
    if [ -n "${TEST_HOSTS-}" ]; then
        "$build/amrun" -n "$ranks" "$hosts" place 1 "$@"
    else
        "$build/amrun" -n 2 "$@"
    fi
}

predict() { # NAME COMMAND...
    name=$1
    shift
    launch env AM_TRACE="$scratch/$name" "$@" >/dev/null
    "$build/am-tune" --trace "$scratch/$name" --model "$scratch/tuning" |
        awk -F ': ' -v name="$name" '{ v[$1] = $2 } END {
            predicted = sprintf("%.2f", 1000 * v["predicted_communication_time"])
            printf "%-12s %11.2f %12s  %-15s %s\n", name, 1000 * v["recorded_communication_time"],
                v["prediction"] == "withheld" ? "withheld" : predicted, v["batching"], v["overlap"] }'
}

predict_pattern() { predict "$1" "$build/tests/tune/patterns" "$@"; }

# The arguments are the numbers of small messages, of round trips and of large ones.
tune() {
    launch "$build/am-tune" --output "$scratch/tuning"
    echo
    launch "$build/am-tune" --check "$scratch/tuning"
    for file in "" "$scratch/tuning"; do
        printf '\nam-bench with %s settings\n' "$([ -z "$file" ] && echo default || echo tuned)"
        launch env AM_TUNING="$file" "$build/am-bench" allreduce:32K
    done
    ranks=2 # so that each has a processor, as the model's pair had
    printf '\n%-12s %11s %12s  %-15s %s\n' trace 'recorded ms' 'predicted ms' batching overlap
    for pattern in flood batched; do predict_pattern $pattern "$1"; done
    predict_pattern ping-pong "$2"
    for pattern in in-turn overlapped late; do predict_pattern $pattern 20; done
    for pattern in puts allreduce; do predict_pattern $pattern "$3"; done
    predict am-bfs "$build/am-bfs" --scale 12 --roots 4
    predict am-matmul "$build/am-matmul" --size 384
}

screen() {
    launch "$build/am-tune" --screen
    echo
    "$plant" link 2 6 200
    status=0
    "$build/amrun" -n 8 "$plant" host 5 50 "$build/am-tune" --screen >"$scratch/found" || status=$?
    cat "$scratch/found"
    [ $status = 1 ]
    grep -qx 'slow_hosts: host5' "$scratch/found"
    grep -qx 'slow_links: host2<->host6' "$scratch/found"
}

for part; do
    [ -n "${TEST_HOSTS-}" ] || printf '\n== %s\n' "$part"
    case $part${TEST_HOSTS+-inside} in
    local) tune 200000 20000 1000 ;;
    limited) "$hosts" up 4 "$0" "$build" limited ;;
    limited-inside)
        "$plant" links "${MBIT-200}"
        tune 20000 2000 40
        if ! grep -q '^AM_' "$scratch/tuning"; then
            echo "tuning.sh: nothing beat the defaults on the limited link" >&2
            exit 1
        fi
        ;;
    screen) "$hosts" up 8 "$0" "$build" screen ;;
    screen-inside) screen ;;
    *) usage >&2 && exit 2 ;;
    esac
done
