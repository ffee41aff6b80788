#!/bin/bash
# usage: fuzz.sh DIRECTORY "HARNESS..." [LIBFUZZER_FLAG]...
# Builds the harnesses in DIRECTORY with clang, and runs each in turn on its seeds and on the corpus
# that earlier runs left there. An input that fails is saved there as HARNESS-crash-*.
set -euo pipefail
source=$(cd "$(dirname "$0")/../.." && pwd)
mkdir -p "$1" && cd "$1"
read -ra harnesses <<<"$2"
shift 2

# pointer-overflow is left out because it also objects to NULL + 0.
sanitize="-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=pointer-overflow"
[[ -e Makefile ]] || "$source/configure" --quiet --disable-shared --without-ucx --without-verbs \
    --without-ofi --without-pmix CC=clang CFLAGS="-O1 -g $sanitize -fno-sanitize-recover=all"
MAKEFLAGS='' make -s -j "$(nproc)" "${harnesses[@]/#/tests/fuzz/}" >/dev/null

# A record can ask for any amount of memory, and the library must survive a refusal.
export ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=32
export UBSAN_OPTIONS=print_stacktrace=1
for harness in "${harnesses[@]}"; do
    mkdir -p "corpus/$harness"
    corpora=("corpus/$harness")
    [[ ! -d $source/tests/fuzz/seeds/$harness ]] || corpora+=("$source/tests/fuzz/seeds/$harness")
    "tests/fuzz/$harness" -max_len=4096 -timeout=60 -entropic=0 -len_control=0 -close_fd_mask=2 \
        -print_final_stats=1 -artifact_prefix="$harness-" "$@" "${corpora[@]}" \
        >"$harness.log" 2>&1 || {
        grep -avE '^(#[0-9]|INFO:)|NEW_FUNC' "$harness.log" | tail -n 100 >&2
        echo "$harness: failed; the whole log is $PWD/$harness.log" >&2
        exit 1
    }
    echo "$harness: $(sed -n 's/^stat::number_of_executed_units: *//p' "$harness.log") runs," \
        "$(sed -n 's/.*DONE *cov: \([0-9]*\).*/\1/p' "$harness.log") edges covered"
done
