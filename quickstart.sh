#!/bin/bash
# From a fresh clone to a running libam.
set -euo pipefail

usage() {
    cat <<'TEXT'
usage: ./quickstart.sh             build, run BFS and a matrix multiply, and compare with MPI
       ./quickstart.sh test        build and run the tests
       ./quickstart.sh test --all  the same, with several hosts, Soft-RoCE, Slurm and AArch64
       ./quickstart.sh test --long all of those, with every repetition and the largest jobs
       ./quickstart.sh install [PREFIX]  build and install, by default in ~/.local
       ./quickstart.sh build       only build
       ./quickstart.sh packages [--all] [PACKAGE]...  only install what is missing

Missing Debian packages are installed first, and no daemon is started. On other systems they are
listed. The build goes to build/. SUITE_FLAGS="--filter 'launch/*'" runs some of the tests.
TEXT
}

basic_packages=(
    autoconf
    automake
    g++
    gcc
    libc6-dev
    libcriterion-dev
    libfabric-dev
    libfftw3-dev
    libhwloc-dev
    libibverbs-dev
    libjansson-dev
    libmpich-dev
    libopenblas-dev
    libopenmpi-dev
    libpmix-dev
    libscotch-dev
    libtool
    libucx-dev
    liburcu-dev
    make
    man-db
    mpich
    openmpi-bin
    pkg-config
    python3
    python3-dev
    python3-mpi4py
    python3-numpy
    python3-venv
    util-linux
    valgrind
)

# Only for "test --all".
extra_packages=(
    abigail-tools
    busybox-static
    cmake
    clang
    cpio
    gcc-aarch64-linux-gnu
    git
    hostname
    ibverbs-providers
    iproute2
    kmod
    libc6-dev-arm64-cross
    libclang-rt-dev
    libfabric-bin
    libfftw3-mpi-dev
    libscalapack-openmpi-dev
    nftables
    python3-matplotlib
    qemu-system-x86
    qemu-user
    slurm-client
    slurmctld
    slurmd
    spin
    ucx-utils
    xz-utils
)

say() { printf '\n== %s\n' "$*"; }

die() {
    echo "quickstart.sh: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

not_installed() {
    local package
    for package; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            echo "$package"
    done
}

# Debian starts a package's daemon unless policy-rc.d forbids it, and enables it for the next boot.
apt_install() (
    policy=/usr/sbin/policy-rc.d
    mapfile -t daemons < <(not_installed munge slurmctld slurmd)
    if [[ ! -e $policy ]]; then
        trap 'as_root rm -f "$policy"' EXIT
        printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
        as_root chmod +x "$policy"
    fi
    apt=(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    "${apt[@]}" update || echo "apt-get update failed; trying the package lists as they are" >&2
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null ||
        die "could not install: $*"
    for daemon in "${daemons[@]}"; do
        if [[ -d /run/systemd/system && -z $(not_installed "$daemon") ]]; then
            as_root systemctl --quiet disable "$daemon"
        fi
    done
)

provide() {
    local missing
    if ! command -v apt-get >/dev/null; then
        say "This is not Debian. Install your system's equivalents of these, if you lack them:"
        echo "$*" | fold -s
        return
    fi
    mapfile -t missing < <(not_installed "$@")
    ((${#missing[@]})) || return 0
    if ((EUID == 0)) || { command -v sudo >/dev/null && sudo true; }; then
        say "Installing ${missing[*]}"
        apt_install "${missing[@]}"
    else
        say "Going on without some packages. As root: apt-get install ${missing[*]}"
    fi
    rm -f build/Makefile build-install/Makefile # configure must look again
}

logged() {
    "$@" >>"$log" 2>&1 || {
        tail -n 30 "$log" >&2
        die "'$*' failed; the whole log is $log"
    }
}

# build DIRECTORY [PREFIX]
build() {
    local directory=$1 prefix=${2-} log=$PWD/$1/quickstart.log
    say "Building in $directory/"
    [[ ! -e config.status ]] || die "the source tree is configured in place; run 'make distclean'"
    mkdir -p "$directory"
    : >"$log"
    [[ -x configure && -e Makefile.in && -e build-aux/ltmain.sh ]] || logged autoreconf -fi
    # A checkout that was moved has a Makefile full of its old path.
    if ! grep -qsxF "abs_top_builddir = $PWD/$directory" "$directory/Makefile" ||
        { [[ -n $prefix ]] && ! grep -qxF "prefix = $prefix" "$directory/Makefile"; }; then
        (cd "$directory" && logged ../configure ${prefix:+"--prefix=$prefix"} && logged make clean)
        sed -n '/Optional parts:$/,$s/^  \([a-z]\)/\1/p' "$log"
    fi
    logged make -C "$directory" -j "$(nproc)"
}

install_in() {
    local prefix=$1 log=$PWD/build-install/quickstart.log
    if ! mkdir -p "$prefix" || [[ ! -w $prefix ]]; then
        die "cannot write in $prefix; name a directory of your own, or run this as root"
    fi
    build build-install "$prefix"
    logged make -C build-install install
    [[ $prefix != /usr/local && $prefix != /usr ]] || ((EUID != 0)) || ldconfig
    say "Installed in $prefix. To use it:"
    echo "export PATH=\"$prefix/bin:\$PATH\" PKG_CONFIG_PATH=\"$prefix/lib/pkgconfig\""
}

# show 'KEY|KEY...' PROGRAM [ARGUMENT]...: runs it on two ranks, and keeps these lines of its results.
show() {
    build/amrun -n 2 "build/$2" "${@:3}" | grep -E "^($1):"
}

demonstrate() {
    say "Graph500 breadth-first search: the main results of 'amrun -n 2 am-bfs --scale 16'"
    echo "Times are in seconds, and TEPS is edges traversed in a second."
    show 'SCALE|NBFS|ranks|construction_time|bfs_median_(time|nedge)|bfs_harmonic_mean_TEPS|validation' \
        am-bfs --scale 16
    say "Matrix multiply: the main results of 'amrun -n 2 am-matmul --size 2048'"
    echo "Efficiency compares the speed of each rank with that of one BLAS call on its own."
    show '[mkn]|ranks|time|gflops|efficiency|check' am-matmul --size 2048
    say "Beside MPI: make bench BENCH_FLAGS=--quick"
    make -s -C build bench BENCH_FLAGS=--quick
}

summarise() {
    local passed failed skipped
    sed -i '/# SKIP test was skipped$/d' "$results" # those that --filter passed over
    passed=$(grep '^ok' "$results" | grep -vc '# SKIP' || :)
    failed=$(grep -c '^not ok' "$results" || :)
    skipped=$(grep -c '^ok.*# SKIP' "$results" || :)
    if ((skipped)); then
        say "Left out"
        sed -n 's/^ok - \([^:]*\)::.*# SKIP *\(.*\)/\1: \2/p' "$results" | sort | uniq -c
    fi
    if ((failed)); then
        say "Failed"
        awk '/^ok/ { left = 0 } sub(/^not ok - /, "") { print; left = 8 } /^      / && left-- > 0' \
            "$results"
    elif (($1 != 0 || passed == 0)); then
        say "The tests could not be built, or did not run to their end"
        failed=1
    fi
    printf '\n%d passed, %d failed, %d skipped\n' "$passed" "$failed" "$skipped"
    ((failed == 0))
}

run_tests() {
    local results=build/tests.tap status=0
    say "Testing"
    : >"$results"
    make -s -C build -j "$(nproc)" check SUITE_FLAGS="--tap=tests.tap ${SUITE_FLAGS-}" || status=$?
    summarise "$status"
}

[[ ${1-} != install ]] || prefix=$(realpath -sm -- "${2:-$HOME/.local}")
cd "$(dirname "$(readlink -f "$0")")"
case "$*" in
"" | build)
    provide "${basic_packages[@]}"
    build build
    [[ $* == build ]] || demonstrate
    ;;
test)
    provide "${basic_packages[@]}"
    build build
    run_tests
    ;;
"test --all" | "test --long")
    provide "${basic_packages[@]}" "${extra_packages[@]}"
    build build
    [[ $2 == --all ]] || export LIBAM_TEST_LONG=1
    LIBAM_TEST_ALL=1 run_tests
    ;;
install | "install "[!-]*)
    (($# <= 2)) || die "install takes one directory"
    provide "${basic_packages[@]}"
    install_in "$prefix"
    ;;
"packages --all"*) provide "${basic_packages[@]}" "${extra_packages[@]}" "${@:3}" ;;
packages | "packages "*) provide "${basic_packages[@]}" "${@:2}" ;;
-h | --help) usage ;;
*)
    usage >&2
    exit 2
    ;;
esac
