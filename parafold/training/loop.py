"""Runs the steps of training, with a log, checkpoints and an optional deadline."""

import functools
import logging
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import jax
import numpy as np

from parafold.artifacts.files import atomic_output
from parafold.cores import usable_cpus
from parafold.errors import PredictionError
from parafold.kernels.plan import COMPILER_OPTIONS
from parafold.training.batches import Batches, without_relatives
from parafold.training.checkpoint import Position, read_checkpoint, write_checkpoint
from parafold.training.entries import Entry
from parafold.training.examples import Example, Examples
from parafold.training.settings import Settings
from parafold.training.step import State, initial_state, train_step, training_config
from parafold.weights.starter_file import write_starter

log = logging.getLogger(__name__)

WEIGHTS_FILE, CHECKPOINT_FILE = "starter.npz", "checkpoint.npz"
_LOG_SECONDS, _CHECKPOINT_SECONDS = 10, 60

Step = Callable[[State, Example, np.float32], tuple[State, dict[str, Any]]]


def train(
    entries: Sequence[Entry],
    excluded: Sequence[str],
    folder: Path,
    settings: Settings,
    dtype: str,
    deadline: float = math.inf,
) -> None:
    """Start or resume the run in `folder`. `deadline` is a value of `time.monotonic`."""
    entries = without_relatives(entries, excluded)
    config, batch = training_config(dtype), _any_batch(entries[0], settings)
    key = jax.random.key(settings.random_seed, impl="rbg")  # compiles much sooner than Threefry
    example = jax.tree.map(lambda array: array[0], batch)
    start = jax.jit(initial_state).trace(config, key, example)
    shapes = jax.tree.map(lambda info: jax.ShapeDtypeStruct(info.shape, info.dtype), start.out_info)
    state, position = None, Position()
    if (folder / CHECKPOINT_FILE).exists():
        state, position = read_checkpoint(folder / CHECKPOINT_FILE, shapes, settings)
        log.info("Resuming after step %d.", position.step)
    if state is None or position.progress < 1:
        lowered = jax.jit(train_step, donate_argnums=1).lower(config, shapes, batch, np.float32(0))
        with ThreadPoolExecutor() as threads:  # the search and the two compilations each take long
            batches = threads.submit(Batches, entries, settings, position.step, usable_cpus())
            step = threads.submit(lowered.compile, COMPILER_OPTIONS)
            if state is None:
                state = start.lower().compile()(config, key, example)
        with closing(batches.result()):
            compiled = functools.partial(step.result(), config)
            state, position = _run_steps(compiled, state, position, batches.result(), folder, settings, deadline)
    _save(folder, state, position, settings)
    log.info("Trained for %d steps. Use the result with --weights %s.", position.step, folder / WEIGHTS_FILE)


def _any_batch(entry: Entry, settings: Settings) -> Example:
    """For its shapes, so that compiling need not wait for the search."""
    examples = Examples([entry], [], {chain.sequence: [] for chain in entry.chains}, settings.crop)
    return examples.batch(0, 0, settings.batch_size)


def _run_steps(
    step: Step, state: State, first: Position, batches: Batches, folder: Path, settings: Settings, deadline: float
) -> tuple[State, Position]:
    position, recent = first, []
    began = logged = saved = time.monotonic()
    while position.progress < 1:
        state, means = step(state, next(batches), np.float32(settings.rate_at(position.step, position.progress)))
        recent.append(means)
        if len(recent) > 1:  # the host stays one step ahead of the device, and no more
            recent[-2] = jax.device_get(recent[-2])
        now = time.monotonic()
        by_time = first.progress + (1 - first.progress) * (now - began) / max(deadline - began, 1e-9)
        position = Position(position.step + 1, min(max((position.step + 1) / settings.steps, by_time), 1))
        if now - logged > _LOG_SECONDS or position.progress == 1:
            _report(position, jax.device_get(recent))
            logged, recent = now, []
        if now - saved > _CHECKPOINT_SECONDS:
            _save(folder, state, position, settings)
            saved = now
    return state, position


def _report(position: Position, recent: list[dict[str, Any]]) -> None:
    if not (taken := [means for means in recent if not means["skipped"]]):
        raise PredictionError(f"No gradient has been finite lately, at step {position.step}. Lower --learning_rate.")
    shown = ", ".join(f"{name} {np.mean([own[name] for own in taken]):.3f}" for name in taken[0] if name != "skipped")
    skipped = f"; {len(recent) - len(taken)} steps were not finite" if len(taken) < len(recent) else ""
    log.info("Step %d (%.0f%%): %s%s.", position.step, 100 * position.progress, shown, skipped)


def _save(folder: Path, state: State, position: Position, settings: Settings) -> None:
    write_checkpoint(folder / CHECKPOINT_FILE, state, position, settings)
    with atomic_output(folder / WEIGHTS_FILE) as stream:
        write_starter(stream, jax.device_get(state.params), asdict(settings) | {"steps": position.step})
