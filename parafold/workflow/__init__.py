"""What the Snakemake rules call: the config, the plan of jobs, and the runner that gives one job to the CLI."""
