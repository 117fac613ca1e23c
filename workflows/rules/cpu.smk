rule search:
    """Search the databases for one distinct chain, or a few short ones, into the search cache."""
    output:
        marker_pattern("search"),
    threads: current_run.threads("search")
    resources:
        **current_run.resources("search"),
    shell:
        RUN_JOB


rule features:
    """Write features.npz for the targets of one GPU batch. Never imports JAX."""
    input:
        current_run.needs("features"),
    output:
        marker_pattern("features"),
    threads: current_run.threads("features")
    priority: 1
    resources:
        **current_run.resources("features"),
    shell:
        RUN_JOB


rule relax:
    """Relax the predictions of one batch, once their job has given the GPU back."""
    input:
        current_run.needs("relax"),
    output:
        marker_pattern("relax"),
    threads: current_run.threads("relax")
    resources:
        **current_run.resources("relax"),
    shell:
        RUN_JOB
