#!/bin/sh
# A file, since Snakemake runs the cancel command without a shell.
exec "$PARAFOLD_PYTHON" -m parafold.workflow.schedulers cancel "$@"
