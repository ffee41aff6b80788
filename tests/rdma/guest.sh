#!/bin/bash
# guest.sh COMMAND [ARGUMENT...]
#
# Runs COMMAND as root in a throw-away, emulated machine that has two Soft-RoCE devices on the ends
# of a veth pair: rxe0 on rdma0 (192.0.2.1) and rxe1 on rdma1 (192.0.2.2). It has no other network.
# It sees this machine's files read-only, with its own /tmp, /run and /dev/shm, and inherits the
# environment and the working directory. All output arrives on standard output.
#
# The exit status is COMMAND's, 124 after LIBAM_TEST_GUEST_SECONDS (300), or 125 if the guest fails.
#
# Needs x86-64 Debian. The first run downloads a kernel package, without installing it, and keeps
# what it needs in ${XDG_CACHE_HOME:-~/.cache}/libam.
set -Eeuo pipefail
PATH=$PATH:/usr/sbin:/sbin

die() {
    echo "guest.sh: $*" >&2
    exit 125
}
trap 'die "failed: $BASH_COMMAND"' ERR

modules=(virtio_pci virtio_console 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm veth nf_tables
    nft_numgen)
# Five levels of page tables and "rep movsb" are slow under emulation.
cpu=max,-la57,-erms,-fsrm

pack() {
    (cd "$1" && find . | cpio --quiet -o -H newc -R 0:0)
}

# Makes $cache.kernel, and $cache.cpio with busybox and the modules.
fill_cache() {
    local series version='' log root=$work/root unpacked=$work/package
    for series in linux-image-6.12-amd64 linux-image-amd64; do
        version=$(apt-cache depends $series 2>/dev/null | sed -n 's/^ *Depends: linux-image-//p') || :
        [[ -z $version ]] || break
    done
    [[ $version ]] || die "apt offers no kernel; run apt-get update"
    echo "guest.sh: downloading Linux $version, once" >&2
    log=$(cd "$work" && apt-get -q download "linux-image-$version" 2>&1) || die "$log"
    dpkg-deb -x "$work"/*.deb "$unpacked"
    [[ -d $unpacked/lib ]] || ln -s usr/lib "$unpacked/lib"
    depmod -b "$unpacked" "$version"

    local directory=lib/modules/$version
    mkdir -p "$root"/{bin,sbin,dev,proc,sys,host,"$directory"}
    cp "$(command -v busybox)" "$root/bin"
    ln -s ../bin/busybox "$root/sbin/modprobe"
    modprobe -C /dev/null -d "$unpacked" -S "$version" -a --show-depends "${modules[@]}" |
        awk '$1 == "insmod" { print $2 }' | sort -u | xargs cp -t "$root/$directory"
    find "$root" -name '*.ko.xz' -exec xz -d {} + # which is slow under emulation
    cp "$unpacked/$directory"/modules.{order,builtin*} "$root/$directory"
    depmod -b "$root" "$version"
    cp "$unpacked/boot/vmlinuz-$version" "$cache.kernel"
    pack "$root" >"$cache.new"
    mv "$cache.new" "$cache.cpio"
}

# shellcheck disable=SC2317 # a trap calls it
clean_up() {
    if [[ $emulator ]] && kill "$emulator" 2>/dev/null; then
        wait "$emulator" || :
    fi
    rm -rf "$work"
}

(($#)) || die "usage: guest.sh COMMAND [ARGUMENT...]"
for tool in qemu-system-x86_64 busybox cpio modprobe xz rdma; do
    command -v $tool >/dev/null || die "$tool is not installed"
done
work=$(mktemp -d) emulator=
trap clean_up EXIT

cache=${XDG_CACHE_HOME:-$HOME/.cache}/libam
mkdir -p "$cache"
cache+=/guest-$(cksum <<<"${modules[*]}" | cut -d' ' -f1)
{
    flock 9
    [[ -e $cache.cpio ]] || fill_cache
} 9>"$cache.lock"

mkdir "$work/start"
install -m 755 "$(dirname "$0")/guest-init.sh" "$work/start/init"
echo "${modules[*]}" >"$work/start/modules"
# The guest's own /tmp must not hide a tree that lies there. The outer one goes first.
printf '%s\n' "$(cd "$(dirname "$0")/../.." && pwd -P)" "$(pwd -P)" >"$work/start/trees"
{
    export -p
    printf 'export TMPDIR=/tmp; cd %q || exit 125\n' "$(pwd -P)"
    printf '%q ' "$@"
    printf '\nexit $?\n'
} >"$work/start/job"
{
    cat "$cache.cpio"
    pack "$work/start"
} >"$work/initrd"

# Output comes through a FIFO, since QEMU's stdio device hangs up at the end of its input.
mkfifo "$work/output"
cat "$work/output" &
timeout --foreground -k 5 "${LIBAM_TEST_GUEST_SECONDS:-300}" qemu-system-x86_64 \
    -accel tcg,thread=multi -cpu "$cpu" -smp 2 -m 3G -nodefaults -display none -nic none \
    -no-reboot -kernel "$cache.kernel" -initrd "$work/initrd" \
    -append "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests" \
    -virtfs local,path=/,mount_tag=host,readonly=on,security_model=none,multidevs=remap \
    -serial "file:$work/console" -chardev "file,id=output,path=$work/output" \
    -device virtio-serial -device virtserialport,chardev=output,nr=1 \
    </dev/null >"$work/output" 2>"$work/errors" &
emulator=$! ending=0
wait $emulator || ending=$?
emulator=
wait

status=$(sed -n 's/.*guest-status=\([0-9]*\).*/\1/p' "$work/console" 2>/dev/null) || :
[[ -z $status ]] || exit "$status"
tail -qn 40 "$work/console" "$work/errors" >&2 || :
((ending == 124 || ending == 137)) || die "the guest stopped without an exit status"
echo "guest.sh: time limit reached" >&2
exit 124
