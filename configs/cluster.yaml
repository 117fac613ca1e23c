# Where jobs go on a cluster. The Snakefile of a clone reads this file; with `parafold workflow`, pass a copy to
# --configfile. An empty value leaves the choice to the scheduler. On PBS, LSF and SGE a partition is a queue.
cpu_partition:
gpu_partition:
account:
gpu_type:  # such as a100 or h100

# Apptainer images, made from docker/. An empty value runs the stage in the workflow's own environment.
cpu_image:
gpu_image:

# No job asks for more than this, however large its targets or often it is retried.
max_memory_gb:  # 128 when empty
max_hours:  # 24 when empty
