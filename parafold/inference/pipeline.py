"""Keeps a device busy: the next targets are read and compiled, and files are written, while it predicts."""

import functools
import logging
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

from parafold.artifacts.failures import Attempt
from parafold.artifacts.predictions import Scores
from parafold.artifacts.ranking import Scored
from parafold.errors import KernelError, ParafoldError, PredictionError, WeightsError
from parafold.inference.jobs import Job, Work
from parafold.inference.prediction import Prediction
from parafold.inference.predictor import OutOfMemoryError, Predictor, Subject
from parafold.inference.results import rank_target, save_prediction
from parafold.inference.session import Session

log = logging.getLogger(__name__)

_TARGETS_AHEAD = 3
_SWITCH_SECONDS = 2e-4


def predict_all(session: Session, works: Iterator[Work], attempt: Attempt) -> None:
    """Every device takes the next target whenever it has room for one."""
    lock = threading.Lock()

    def take() -> Work | None:
        with lock:
            return next(works, None)

    devices = session.devices()
    # With several devices, one that looked far ahead would take the others' share of a short batch.
    ahead = _TARGETS_AHEAD if len(devices) == 1 else 1
    with _quick_thread_switches():
        workers = [_Background(_serve, Predictor(session, device), take, attempt, ahead) for device in devices]
        for worker in workers:
            worker.wait()


@contextmanager
def _quick_thread_switches() -> Iterator[None]:
    """While one thread traces, each file read and each launch by the others would wait 5 ms for Python's lock."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


class _Background(threading.Thread):
    """A daemon thread, so that an interrupt need not wait for it. `wait` raises what its function raised."""

    def __init__(self, function: Callable[..., None], *arguments: Any) -> None:
        super().__init__(daemon=True)
        self._call = functools.partial(function, *arguments)
        self._error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._call()
        except BaseException as error:
            self._error = error

    def wait(self) -> None:
        self.join()
        if self._error:
            raise self._error


def _serve(predictor: Predictor, take: Callable[[], Work | None], attempt: Attempt, ahead: int) -> None:
    ready: queue.SimpleQueue[tuple[Work, Subject] | None] = queue.SimpleQueue()
    room = threading.Semaphore(ahead)

    def prepare_targets() -> None:
        try:
            while room.acquire() and (work := take()):
                subject = None
                with attempt(work.name):
                    subject = _prepare(predictor, work)
                if subject:
                    ready.put((work, subject))
                else:
                    room.release()
        finally:
            ready.put(None)

    preparer = _Background(prepare_targets)
    with closing(predictor), ThreadPoolExecutor(1, "write") as writer:
        while item := ready.get():
            room.release()
            work, subject = item
            with attempt(work.name):
                saved, failures = _predict_target(predictor, work, subject, writer)
                writer.submit(_finish, work, saved, failures, attempt)
    preparer.wait()


def _prepare(predictor: Predictor, work: Work) -> Subject:
    subject = predictor.pad(work.name, work.features)
    for job in {job.checkpoint.name: job for job in work.jobs if job.name not in work.finished}.values():
        predictor.prepare(subject, job)
    return subject


def _predict_target(
    predictor: Predictor, work: Work, subject: Subject, writer: ThreadPoolExecutor
) -> tuple[list[Future[Scores]], dict[str, ParafoldError]]:
    """A prediction that fails does not stop the target's others."""
    features = work.features
    results: dict[str, Scored] = dict(work.finished)
    sizes = (features.length, len(features.msa), len(subject.inputs.templates))
    log.info("%s: predicting %d residues from %d MSA rows and %d templates.", work.name, *sizes)
    saved: list[Future[Scores]] = []
    failures: dict[str, ParafoldError] = {}
    for job in work.jobs:
        if job.name in work.finished or not work.is_wanted(job, results):
            continue
        try:
            prediction = predictor.predict(subject, job)
        except (PredictionError, KernelError, WeightsError) as error:
            failures[job.name] = error
            if isinstance(error, OutOfMemoryError):
                break
        else:
            results[job.name] = prediction.scores
            _log_prediction(work, job, prediction)
            saved.append(writer.submit(save_prediction, work, job, prediction))
    return saved, failures


def _finish(work: Work, saved: list[Future[Scores]], failures: dict[str, ParafoldError], attempt: Attempt) -> None:
    with attempt(work.name):
        work.finished.update({scores.name: scores for scores in (future.result() for future in saved)})
        rank_target(work, is_complete=not failures)
        if failures:
            by_cause: dict[str, list[str]] = {}
            for name, error in failures.items():
                by_cause.setdefault(str(error), []).append(name)
            kind = type(next(iter(failures.values())))
            raise kind(" ".join(f"{', '.join(names)}: {cause}" for cause, names in by_cause.items()))
        log.info("%s: ranked structures are in %s.", work.name, work.folder)


def _log_prediction(work: Work, job: Job, prediction: Prediction) -> None:
    scores = {"pTM": prediction.ptm, "ipTM": prediction.iptm}
    shown = "".join(f", {name} {score:.3f}" for name, score in scores.items() if score is not None)
    effort = f"{prediction.record['recycles']} recycles, {prediction.seconds:.1f} s"
    log.info("%s: %s has pLDDT %.1f%s (%s).", work.name, job.name, prediction.mean_plddt, shown, effort)
