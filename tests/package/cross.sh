#!/bin/bash
# usage: cross.sh SYSROOT   Builds libam for AArch64 in this directory. sysroot.sh makes SYSROOT.
set -euo pipefail

source=$(dirname "$(readlink -f "$0")")/../..
root=$(readlink -f "${1:?usage: cross.sh SYSROOT}")
libraries=$root/usr/lib/aarch64-linux-gnu
export PKG_CONFIG_LIBDIR=$libraries/pkgconfig PKG_CONFIG_SYSROOT_DIR=$root

"$source/configure" --quiet --build="$("$source/build-aux/config.guess")" --host=aarch64-linux-gnu \
    --disable-static --disable-dependency-tracking --with-ucx --with-verbs --with-ofi \
    --without-pmix --without-blas --without-fftw --without-mpi CFLAGS=-O2 \
    CPPFLAGS="-isystem $root/usr/include -isystem $root/usr/include/aarch64-linux-gnu" \
    LDFLAGS="-L$libraries -Wl,-rpath-link,$libraries"
MAKEFLAGS="-s -j$(nproc) WERROR=-Werror"
export MAKEFLAGS
make tests/conformance/ranks
make CFLAGS=-O0 # the commands, which are only compiled
