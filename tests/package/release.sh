#!/bin/bash
# usage: release.sh   Checks HEAD as it would be released. An ordinary user installs it from a clone
# by URL, runs "make distcheck" there, and installs the tarball too. Then the sources go, and both
# installations must work. Nothing is optimised, to save time.
set -euo pipefail

step() { echo "== $* (at $SECONDS s)"; }

if [[ ${1-} != --in ]]; then
    scratch=$(mktemp -d /tmp/libam-release-XXXXXX)
    trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
    git clone -q --bare --no-local "$(dirname "$0")/../.." "$scratch/libam.git"
    cp "$0" "$scratch"
    user=(env -u MAKEFLAGS -u LIBAM_TEST_ALL -u LIBAM_TEST_LONG -u LD_LIBRARY_PATH)
    if ((EUID == 0)); then
        chown -R nobody "$scratch"
        user=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups
            env -i HOME="$scratch" PATH=/usr/local/bin:/usr/bin:/bin CI="${CI-}")
    fi
    "${user[@]}" "$scratch/release.sh" --in "$scratch"
    exit
fi

cd "$2"
scratch=$PWD
MAKEFLAGS="-s -j$(nproc)"
export MAKEFLAGS
quick=(CFLAGS=-O0 --disable-static --disable-dependency-tracking)

step "installing from a clone"
git clone -q "file://$PWD/libam.git" clone
(
    cd clone
    autoreconf -fi 2>&1
    ./configure --quiet "${quick[@]}" --prefix="$HOME/from-clone" --without-mpi
    make install

    step "make distcheck"
    make distcheck DISTCHECK_CONFIGURE_FLAGS="--quiet ${quick[*]}" \
        SUITE_FLAGS="--filter 'manual/the_readme*'"
    mv libam-*.tar.gz ..
    git ls-files -- ':!.*' | sort >../tracked
) </dev/null
missing=$(tar -tf libam-*.tar.gz | cut -d / -f 2- | sort | comm -23 tracked -)
[[ -z $missing ]] || {
    echo "the tarball lacks these; add them to a Makefile.mk: $missing"
    exit 1
}

step "installing from the tarball, with few optional parts"
mkdir tarball
tar -xf libam-*.tar.gz -C tarball --strip-components 1
(
    cd tarball
    ./configure "${quick[@]}" --prefix="$HOME/from/tar.ball+1" --without-{ucx,verbs,ofi,pmix} \
        --without-{mpi,scalapack,scotch,criterion} >../summary
    make install
)
grep -q '^  ucx .* no (--without-ucx)$' summary
grep -q '^  blas .* yes$' summary

rm -rf clone tarball libam.git
for prefix in "$HOME/from-clone" "$HOME/from/tar.ball+1"; do
    step "running from $prefix"
    export PATH=$prefix/bin:$PATH PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    amrun -n 2 am-bfs | grep -x 'validation: passed'
    amrun -n 2 am-fft | grep -x 'check: passed'
    amrun -n 2 am-matmul | grep -x 'check: passed'
    # shellcheck disable=SC2046 # the flags are several words
    cc "$prefix/share/doc/libam/examples/hello.c" $(pkg-config --cflags --libs libam) -o hello
    ldd hello | grep -F "$prefix/lib/libam.so.0"
    amrun -n 2 ./hello | grep -x 'rank 1 got "hello" from rank 0'
done
for transport in ucx verbs ofi; do
    (! AM_TRANSPORT=$transport ./hello 2>&1) | grep "configure --with-$transport"
done
step "done"
