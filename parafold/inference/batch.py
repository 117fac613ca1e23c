"""The GPU stage for a batch of targets. The GPU and JAX are touched only once a target proves to need them."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from parafold.artifacts.failures import Attempt
from parafold.hardware.gate import pass_gate
from parafold.hardware.report import Hardware
from parafold.inference.environment import configure_memory
from parafold.inference.jobs import Settings, Source, Work, plan_work
from parafold.inference.results import rank_target, reopen_target

log = logging.getLogger(__name__)


def predict_batch(
    sources: Sequence[Source], output_dir: Path, settings: Settings, attempt: Attempt, hardware: Hardware | None = None
) -> None:
    """Shortest first, so that targets which share a compilation follow one another.

    `hardware` is the result of the gate, if it has been passed already.
    """
    works = _unfinished(sorted(sources, key=lambda source: source.length), output_dir, settings, attempt)
    if (first := next(works, None)) is None:
        return
    hardware = hardware or pass_gate(settings.device)
    configure_memory(hardware, settings.unified_memory)
    # Both calls set variables that JAX reads when it is imported.
    from parafold.inference.pipeline import predict_all
    from parafold.inference.session import Session

    first_needed = [job.checkpoint for job in first.jobs if job.name not in first.finished]
    with closing(Session(settings, hardware, first_needed)) as session:
        predict_all(session, itertools.chain([first], works), attempt)


def _unfinished(sources: Sequence[Source], output_dir: Path, settings: Settings, attempt: Attempt) -> Iterator[Work]:
    for source in sources:
        pending = None
        with attempt(source.name):
            work = plan_work(output_dir / source.name, source.load(), settings)
            if work.is_predicted:
                rank_target(work, is_complete=True)
                log.info("%s: already predicted with these features, settings and weights.", work.name)
            else:
                reopen_target(work)
                pending = work
        if pending:
            yield pending
