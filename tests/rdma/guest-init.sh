#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the machine that guest.sh boots.
set -e
[ $$ = 1 ] || exit 125
trap 'poweroff -f' EXIT
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
xargs modprobe -a </modules

mkdir /files /dev/shm /dev/pts
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,ro,cache=loose host /files
mount -o bind /files /host
mount -o bind /dev /host/dev
mount -t sysfs sys /host/sys
mount -t devpts pts /host/dev/pts
for directory in tmp run dev/shm; do mount -t tmpfs scratch /host/$directory; done
while read -r tree; do
    [ -d "/host$tree" ] || { mkdir -p "/host$tree" && mount -o bind "/files$tree" "/host$tree"; }
done </trees
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
cp /job /dev/.job

hostname guest
printf '127.0.0.1 localhost\n192.0.2.1 guest\n' >/hosts
mount -o bind /hosts /host/etc/hosts
# Soft-RoCE knows only the first network namespace, so each end must accept the other's address.
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
# shellcheck disable=SC2016
chroot /host /bin/sh -ec '
    ip link set lo up
    ip link add rdma0 mtu 9000 type veth peer name rdma1 mtu 9000
    for end in 0 1; do
        ip address add 192.0.2.$((end + 1))/24 dev rdma$end
        ip link set rdma$end up
        rdma link add rxe$end type rxe netdev rdma$end
    done'
ulimit -l unlimited
ulimit -n 65536

# The PID namespace ends whatever the job leaves behind, so that the pipe closes.
set +e
{
    unshare -pf sh -c 'mount -t proc proc /host/proc && exec chroot /host /bin/bash /dev/.job'
    echo $? >/status
} </dev/null 2>&1 | cat >"$(echo /dev/vport*p1)"
echo "guest-status=$(cat /status)" >/dev/ttyS0
