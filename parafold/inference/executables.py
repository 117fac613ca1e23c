"""Compiles stages ahead of their use, side by side, and runs them."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import jax

from parafold.cores import usable_cpus
from parafold.inference.compile_cache import CompileCache, Entry
from parafold.kernels.plan import COMPILER_OPTIONS
from parafold.model.stages import Stage

log = logging.getLogger(__name__)

_FIRST_ARRAY = 2  # after the parameters and the config


class _Executable(NamedTuple):
    compiled: Future[jax.stages.Compiled]
    outputs: Any  # a tree of `jax.ShapeDtypeStruct`


class Executables:
    """The compiled stages of one device. `prepare` and `run` are both runners for a `Network`."""

    def __init__(self, device: Any, cache: CompileCache | None) -> None:
        self._sharding, self._cache = jax.sharding.make_single_device_sharding(device), cache
        self._known: dict[Any, _Executable] = {}
        self._lock = threading.Lock()
        self._compilers = ThreadPoolExecutor(usable_cpus(), "compile")

    def prepare(self, stage: Stage, *arguments: Any) -> Any:
        """Start compiling the stage for arguments of these shapes, and return the shapes of its outputs."""
        return self._find(stage, arguments).outputs

    def run(self, stage: Stage, *arguments: Any) -> Any:
        return self._find(stage, arguments).compiled.result()(*arguments)

    def wait(self) -> None:
        """Until everything that was prepared has compiled, or failed to."""
        wait([executable.compiled for executable in list(self._known.values())])

    def close(self) -> None:
        self._compilers.shutdown(cancel_futures=True)

    def _find(self, stage: Stage, arguments: tuple[Any, ...]) -> _Executable:
        leaves, structure = jax.tree.flatten(arguments)
        key = (stage.name, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves))
        if key not in self._known:  # looked up first without the lock, which tracing holds for long
            with self._lock:
                if key not in self._known:
                    self._known[key] = self._start(stage, arguments, signature=str(key))
        return self._known[key]

    def _start(self, stage: Stage, arguments: tuple[Any, ...], signature: str) -> _Executable:
        shapes = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=self._sharding), arguments
        )
        if self._cache and (entry := self._cache.read(signature)):
            return _Executable(
                self._compilers.submit(self._load, self._cache, entry, stage, shapes, signature), entry.outputs
            )
        lowered = self._lower(stage, shapes)
        return _Executable(self._compilers.submit(self._compile, lowered, signature), _output_shapes(lowered))

    def _lower(self, stage: Stage, shapes: tuple[Any, ...]) -> jax.stages.Lowered:
        donated = [_FIRST_ARRAY] * stage.overwrites_first + [_FIRST_ARRAY + 1] * stage.overwrites_second
        return jax.jit(stage.apply, donate_argnums=donated, out_shardings=self._sharding).lower(*shapes)

    def _compile(self, lowered: jax.stages.Lowered, signature: str) -> jax.stages.Compiled:
        compiled = lowered.compile(COMPILER_OPTIONS)
        if self._cache:
            self._cache.write(signature, compiled, _output_shapes(lowered))
        return compiled

    def _load(
        self, cache: CompileCache, entry: Entry, stage: Stage, shapes: tuple[Any, ...], signature: str
    ) -> jax.stages.Compiled:
        try:
            return cache.load(entry, shapes)
        except RuntimeError as error:
            log.warning("The stored %s program cannot be loaded, and is compiled again: %s", stage.name, error)
            return self._compile(self._lower(stage, shapes), signature)


def _output_shapes(lowered: jax.stages.Lowered) -> Any:
    return jax.tree.map(lambda info: jax.ShapeDtypeStruct(info.shape, info.dtype), lowered.out_info)
