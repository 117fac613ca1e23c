"""Sequences in, ranked structures out. docs/cluster.md is the manual.

    snakemake --cores 2        # the bundled example
    snakemake --cores 8 --config input=targets.fasta output_dir=out data_dir=DB weights=DIR
"""


configfile: workflow.basedir + "/configs/cluster.yaml"


include: "workflows/Snakefile"


workflow.default_target = "all"
