#!/bin/sh
# usage: cluster.sh DIRECTORY N COMMAND...
# Runs COMMAND beside N hosts of $HOSTS, which is hosts.sh. Launchers can reach them by name: through
# $REMOTE_SHELL in the place of ssh, or through Slurm under $WITH_SLURM. The cluster keeps its files
# in DIRECTORY. Nothing outside can reach it, and it ends with the command. Needs root.
set -eu
PATH=$PATH:/usr/sbin:/sbin
here=$(cd "$(dirname "$0")" && pwd)
export HOSTS="$here/../hosts/hosts.sh" WITH_SLURM="$here/slurm.sh"

if [ $$ != 1 ]; then
    exec unshare --uts --ipc --pid --mount-proc --kill-child "$HOSTS" up "$2" "$0" "$@"
fi
export CLUSTER="$1" REMOTE_SHELL="$1/on-host"
shift 2
mkdir -p "$CLUSTER"

hostname head
printf '127.0.0.1 localhost\n10.77.0.254 head\n' >"$CLUSTER/hosts"
for host in $(seq 0 $((TEST_HOSTS - 1))); do
    echo "10.77.0.$((host + 1)) host$host" >>"$CLUSTER/hosts"
    mkdir -p "$CLUSTER/host$host"
done
mount --bind "$CLUSTER/hosts" /etc/hosts

cat >"$REMOTE_SHELL" <<TEXT
#!/bin/sh
while [ "\${1#-}" != "\$1" ]; do shift; done
host=\$1
shift
TMPDIR="$CLUSTER/\$host" exec "$HOSTS" on "\${host#host}" sh -c "\$*"
TEXT
chmod +x "$REMOTE_SHELL"
"$@"
