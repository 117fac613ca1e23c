rule predict:
    """Predict and rank a batch of targets that share a compiled network. Finished predictions are skipped."""
    input:
        current_run.needs("predict"),
    output:
        marker_pattern("predict"),
    threads: current_run.threads("predict")
    priority: 2
    resources:
        gpu=1,
        **current_run.resources("predict"),
    shell:
        RUN_JOB
