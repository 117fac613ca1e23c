"""Draws batches in other processes, ahead of the steps that need them."""

import logging
import multiprocessing
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

from parafold.errors import InputError
from parafold.training.entries import Entry
from parafold.training.examples import Example, Examples
from parafold.training.homologues import find_homologues, matches
from parafold.training.settings import Settings

log = logging.getLogger(__name__)

_MOST_WORKERS = 8
_examples: Examples  # of a worker process


def without_relatives(entries: Sequence[Entry], excluded: Sequence[str]) -> list[Entry]:
    sequences = list({chain.sequence: None for entry in entries for chain in entry.chains})
    relatives = {sequences[index] for hits in matches(excluded, sequences) for index in hits}
    kept = [entry for entry in entries if not any(chain.sequence in relatives for chain in entry.chains)]
    if not kept:
        raise InputError("Every structure is related to a sequence of --exclude, so none is left to train on.")
    log.info("Training on %d entries; %d are related to --exclude.", len(kept), len(entries) - len(kept))
    return kept


class Batches:
    """An endless iterator over the batches from `first_step` on."""

    def __init__(self, entries: Sequence[Entry], settings: Settings, first_step: int, cores: int) -> None:
        distinct = {chain.sequence: chain for entry in entries for chain in entry.chains}
        homologues = find_homologues(list(distinct), cores)
        log.info("%d of %d chains have homologues.", sum(map(bool, homologues.values())), len(distinct))
        examples = Examples(entries, list(distinct.values()), homologues, settings.crop)
        workers = min(max(cores // 2, 1), _MOST_WORKERS)
        self._pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _keep, (examples,))
        self._settings, self._step = settings, first_step + 2 * workers
        self._ahead = deque(self._pool.submit(_draw, settings, step) for step in range(first_step, self._step))

    def __next__(self) -> Example:
        self._ahead.append(self._pool.submit(_draw, self._settings, self._step))
        self._step += 1
        return self._ahead.popleft().result()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _keep(examples: Examples) -> None:
    global _examples
    _examples = examples


def _draw(settings: Settings, step: int) -> Example:
    return _examples.batch(settings.random_seed, step, settings.batch_size)
