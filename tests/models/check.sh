#!/bin/bash
# usage: check.sh MODEL.pml [WITHOUT_STEP]
# Searches all states of the model, or of the model less one step, and prints Spin's report.
set -euo pipefail
model=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

spin ${2:+"-D$2"} -a "$model" >/dev/null
if grep -q '^ltl ' "$model"; then
    cc -w -DNFAIR=3 -DNOREDUCE -o pan pan.c
    ./pan -n -m1000000 -w20 -a -f # with weak fairness
else
    cc -w -DSAFETY -o pan pan.c
    ./pan -n -m1000000 -w22
fi
