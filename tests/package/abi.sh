#!/bin/bash
# usage: abi.sh record LIBRARY   prints the interface of a release, to be kept as a baseline
#        abi.sh check LIBRARY    fails if a program linked with the baseline could break on it
# LIBRARY is a libam.so built with -g; without that, the exit status is 77.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")

if [[ $# != 2 || ! $1 =~ ^(record|check)$ ]]; then
    sed -n '2,4s/^# //p' "$0" >&2
    exit 2
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/public"
cp "$here/../../am/am.h" "$scratch/public"

# Only what am.h defines is public. The rest is recorded as declared, and free to change.
record() {
    [[ $(readelf -S "$1") == *.debug_info* ]] || {
        echo "abi.sh: $1 has no debugging information, so its types cannot be compared" >&2
        exit 77
    }
    abidw --headers-dir "$scratch/public" --drop-private-types --exported-interfaces-only \
        --no-corpus-path --no-comp-dir-path --no-show-locs --short-locs --no-architecture \
        --no-elf-needed --type-id-style hash "$1"
}

if [[ $1 == record ]]; then
    record "$2"
else
    record "$2" >"$scratch/current.abi"
    abidiff --no-default-suppression --suppressions "$here/abi.ignore" --no-added-syms \
        "$here/baseline.abi" "$scratch/current.abi"
fi
