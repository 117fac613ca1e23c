# PBS, LSF and SGE. Queues, account and GPU type are config keys: see configs/cluster.yaml.
executor: cluster-generic
# The workflow sets PARAFOLD_PYTHON to its own interpreter.
cluster-generic-submit-cmd: '"$PARAFOLD_PYTHON" -m parafold.workflow.schedulers submit'
cluster-generic-status-cmd: '"$PARAFOLD_PYTHON" -m parafold.workflow.schedulers status'
cluster-generic-cancel-cmd: cancel.sh
jobs: 100
keep-going: true
latency-wait: 60
max-status-checks-per-second: 2
scheduler: greedy
# Three tries, each with twice the memory and time, and a last short one that only records what failed.
retries: 3
