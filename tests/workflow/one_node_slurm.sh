#!/bin/bash
# usage: one_node_slurm.sh STATE_DIR COMMAND...
# Runs the command, as root, beside a real Slurm with the partitions `cpu` and `gpu`. All of it lives in namespaces
# of its own: the only network is loopback, and every process ends with the command. Leaves STATE_DIR/jobs.txt.
set -euo pipefail

if [ $$ != 1 ]; then
    exec unshare --net --uts --pid --mount-proc --fork --kill-child bash "$0" "$@"
fi
state=$1
shift
hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # getaddrinfo gives no IPv4 address while 127.0.0.1 is the only one
mkdir -p "$state"/{controller,node,bin}
ip -brief link | cut -d ' ' -f 1 > "$state/interfaces.txt"

mungekey --create --keyfile "$state/munge.key"
munged --force --key-file "$state/munge.key" --socket "$state/munge.socket" --pid-file "$state/munge.pid" \
    --log-file "$state/munge.log" --seed-file "$state/munge.seed"

export SLURM_CONF=$state/slurm.conf
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/node
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
SlurmdParameters=config_overrides
MinJobAge=3600
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=32 RealMemory=256000 Gres=gpu:mock:2
PartitionName=cpu Nodes=localhost State=UP
PartitionName=gpu Nodes=localhost State=UP
CONF
touch "$state"/gpu{0,1}
echo "Name=gpu Type=mock File=$state/gpu[0-1]" > "$state/gres.conf"
echo "CgroupPlugin=cgroup/v1" > "$state/cgroup.conf"  # unused, but the v2 plugin would ask for systemd

# Snakemake removes SLURM_* variables before it calls srun.
printf '#!/bin/sh\nSLURM_CONF=%s exec %s "$@"\n' "$SLURM_CONF" "$(command -v srun)" > "$state/bin/srun"
chmod +x "$state/bin/srun"
export PATH=$state/bin:$PATH

slurmctld
slurmd -N localhost
for _ in $(seq 100); do
    [ "$(sinfo --noheader --partition cpu --format %t)" = idle ] && break
    sleep 0.2
done

status=0
"$@" || status=$?
squeue --noheader --states all --sort i --Format 'Comment:100,Partition,State,MinMemory,TimeLimit,tres-per-job:40' \
    > "$state/jobs.txt"
exit $status
