#!/bin/bash
# usage: sysroot.sh DIRECTORY
# Unpacks Debian's arm64 builds of libam's dependencies there. It needs no privilege, and apt gets
# a state of its own, so the machine's packages and architectures stay as they are.
set -euo pipefail

root=$(readlink -m "${1:?usage: sysroot.sh DIRECTORY}")
[[ ! -e $root/complete ]] || exit 0
state=$root/apt
mkdir -p "$state/lists/partial" "$state/archives/partial"
: >"$state/status"
apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
    -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
    -o Acquire::Languages=none -o Acquire::Retries=3 -o APT::Sandbox::User="$(id -un)")
"${apt[@]}" update || echo "sysroot.sh: some package lists are missing; trying the others" >&2
"${apt[@]}" install -y --download-only --no-install-recommends \
    liburcu-dev libhwloc-dev libjansson-dev
(cd "$state/archives" && "${apt[@]}" download libfabric-dev libibverbs-dev libucx-dev) # headers alone
for package in "$state"/archives/*.deb; do
    # The C library is the cross compiler's own.
    [[ ${package##*/} == @(libc6|libc-|linux-libc)* ]] || dpkg-deb -x "$package" "$root"
done
rm -rf "$state"
: >"$root/complete"
