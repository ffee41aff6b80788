#!/bin/sh
# usage: slurm.sh COMMAND...   Under cluster.sh: starts Slurm on its hosts, and then runs COMMAND.
set -eu
state=${CLUSTER:?run this under cluster.sh} last=$((TEST_HOSTS - 1))
mkdir -p "$state/controller"

export SLURM_CONF="$state/slurm.conf"
cat >"$SLURM_CONF" <<TEXT
ClusterName=test
SlurmctldHost=head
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
SlurmdSpoolDir=$state/%n
TmpFS=$state/%n
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/%n.pid
NodeName=host[0-$last] CPUs=4
PartitionName=all Nodes=ALL Default=YES
TEXT

# Nothing here uses cgroups, but unless it is told which kind there are, slurmd looks for them.
echo CgroupPlugin=cgroup/v1 >"$state/cgroup.conf"

log=$state/slurm.log
slurmctld -D >>"$log" 2>&1 &
for host in $(seq 0 $last); do "$HOSTS" on "$host" slurmd -D >>"$log" 2>&1 & done
for _ in $(seq 300); do
    [ "$(sinfo --noheader --format=%T 2>/dev/null)" != idle ] || exec "$@"
    sleep 0.2
done
echo "slurm.sh: the nodes did not come up" >&2
tail -n 20 "$log" >&2
exit 1
