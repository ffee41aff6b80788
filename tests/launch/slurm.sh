#!/bin/sh
# usage: slurm.sh DIRECTORY COMMAND...
# Runs COMMAND beside a one-node Slurm cluster that keeps its files in DIRECTORY. The cluster has
# namespaces of its own, so nothing outside can reach it, and it ends with the command. Needs root.
set -eu
PATH=$PATH:/usr/sbin:/sbin

if [ $$ != 1 ]; then
    exec unshare --net --uts --ipc --mount --pid --mount-proc --kill-child "$0" "$@"
fi
state=$1
shift
mkdir -p "$state/controller" "$state/node" "$state/tmp"

# Slurm resolves names only on a host that has an address besides loopback.
hostname node0
ip link set lo up
ip link add eth0 up type veth peer name eth1
ip link set eth1 up
ip address add 10.78.0.1/24 dev eth0
printf '127.0.0.1 localhost\n10.78.0.1 node0\n' >"$state/hosts"
mount --bind "$state/hosts" /etc/hosts

export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<TEXT
ClusterName=test
SlurmctldHost=node0
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
TmpFS=$state/tmp
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
NodeName=node0 CPUs=4
PartitionName=all Nodes=node0 Default=YES
TEXT

slurmctld -D >"$state/slurmctld.log" 2>&1 &
slurmd -D >"$state/slurmd.log" 2>&1 &
tries=0
until [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; do
    if [ $((tries += 1)) -gt 200 ]; then
        echo "slurm.sh: the node did not come up" >&2
        tail -n 20 "$state"/*.log >&2
        exit 1
    fi
    sleep 0.2
done
"$@"
