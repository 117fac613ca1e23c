# Partitions, account and GPU type are config keys: see configs/cluster.yaml.
executor: slurm
jobs: 100
keep-going: true
latency-wait: 60
scheduler: greedy
# Three tries, each with twice the memory and time, and a last short one that only records what failed.
retries: 3
default-resources:
  # The plugin would otherwise add --ntasks-per-gpu, which many clusters reject.
  tasks_per_gpu: 0
