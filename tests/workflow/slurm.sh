#!/bin/sh
# Usage: slurm.sh STATE_DIRECTORY COMMAND...
# Runs COMMAND beside a single-node SLURM, which has its own network (loopback only), mounts and processes.
# When COMMAND ends, the daemons end with the namespace.
set -eu
if [ -z "${IN_SLURM_NAMESPACE:-}" ]; then
    exec unshare --net --mount --uts --pid --fork --kill-child --mount-proc env IN_SLURM_NAMESPACE=1 sh "$0" "$@"
fi
state=$1
shift

hostname localhost
ip link set lo up
# Address lookups fail while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo

# The Snakemake plugin drops SLURM_CONF, so the configuration must be at the default path.
mount -t tmpfs tmpfs /etc/slurm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/munge "$state/controller" "$state/spool"
echo CgroupPlugin=cgroup/v1 >/etc/slurm/cgroup.conf
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
MinJobAge=600
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/spool
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$state/finished.txt
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=localhost Default=YES State=UP
CONF

mungekey --create --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file "$state/munge.log" --seed-file /run/munge/seed
slurmctld
slurmd
timeout 60 sh -c 'until [ "$(sinfo --noheader --format %t)" = idle ]; do sleep 1; done'
"$@"
