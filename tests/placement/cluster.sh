#!/bin/sh
# usage: cluster.sh DIRECTORY COMMAND...
# Runs COMMAND beside host0, host1 and host2 of hosts.sh, which launchers can reach by name: through
# $REMOTE_SHELL in the place of ssh, and through Slurm after "start-slurm". Needs root.
set -eu
PATH=$PATH:/usr/sbin:/sbin
HOSTS=$(cd "$(dirname "$0")/.." && pwd)/hosts/hosts.sh

if [ $$ != 1 ]; then
    exec unshare --uts --ipc --pid --mount-proc --kill-child "$HOSTS" up 3 "$0" "$@"
fi
state=$1
shift
mkdir -p "$state/bin" "$state/controller"
export HOSTS PATH="$state/bin:$PATH" REMOTE_SHELL="$state/bin/on-host" SLURM_CONF="$state/slurm.conf"

hostname head
printf '127.0.0.1 localhost\n10.77.0.254 head\n' >"$state/hosts"
for host in 0 1 2; do
    echo "10.77.0.$((host + 1)) host$host" >>"$state/hosts"
    mkdir -p "$state/host$host"
done
mount --bind "$state/hosts" /etc/hosts

cat >"$REMOTE_SHELL" <<TEXT
#!/bin/sh
while [ "\${1#-}" != "\$1" ]; do shift; done
host=\$1
shift
TMPDIR="$state/\$host" exec "$HOSTS" on "\${host#host}" sh -c "\$*"
TEXT

cat >"$SLURM_CONF" <<TEXT
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SchedulerParameters=sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/%n
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/%n.pid
NodeName=host[0-2] CPUs=4
PartitionName=all Nodes=ALL Default=YES
TEXT

# Nothing here uses cgroups, but unless it is told which kind there are, slurmd looks for them.
echo CgroupPlugin=cgroup/v1 >"$state/cgroup.conf"

cat >"$state/bin/start-slurm" <<'TEXT'
#!/bin/sh
log=${SLURM_CONF%/*}/slurm.log
slurmctld -D >>"$log" 2>&1 &
for host in 0 1 2; do "$HOSTS" on $host slurmd -D >>"$log" 2>&1 & done
for _ in $(seq 300); do
    [ "$(sinfo --noheader --format=%T 2>/dev/null)" != idle ] || exit 0
    sleep 0.2
done
echo "start-slurm: the nodes did not come up" >&2
tail -n 20 "$log" >&2
exit 1
TEXT
chmod +x "$state"/bin/*
"$@"
