"""`parafold report`: a table and a page for all targets of an output folder."""

import logging
from collections import Counter
from pathlib import Path

from absl import flags as absl_flags

from parafold.cores import usable_cpus
from parafold.errors import UsageError
from parafold.report.build import REPORT_FILE, write_report
from parafold.report.summary import SUMMARY_FILE, Row
from parafold.workflow.status import read_statuses

log = logging.getLogger(__name__)

USAGE = "parafold report OUTPUT_DIR [--cpus N]"
_MOST_CPUS_UNASKED = 8  # this often runs on a login node


def define_flags(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_integer(
        "cpus", None, f"Processes that draw plots. Without it, up to {_MOST_CPUS_UNASKED}.", 1, flag_values=flags
    )


def run(arguments: list[str], flags: absl_flags.FlagValues) -> None:
    if len(arguments) != 1:
        raise UsageError(f"Name one output folder.\nusage: {USAGE}")
    folder = Path(arguments[0])
    listed = [Row(s.name, s.state, stage=s.stage or None, message=s.message or None) for s in read_statuses(folder)]
    if not listed:
        raise UsageError(f"{folder} holds no targets. Name the folder that was given as output_dir.")
    rows = write_report(folder, listed, flags.cpus or min(usable_cpus(), _MOST_CPUS_UNASKED))
    counts = ", ".join(f"{count} {status}" for status, count in Counter(row.status for row in rows).items())
    log.info("Wrote %s and %s: %s.", folder / REPORT_FILE, SUMMARY_FILE, counts)
