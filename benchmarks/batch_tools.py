"""How the batch benchmark starts each tool, and what it reads back from the tool's files."""

import json
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from batch_targets import Target

from parafold.presets import CHECKPOINTS

RECYCLES = 3
MODEL_SUFFIXES = {"monomer": "ptm", "multimer": "multimer_v3"}

# For the choice of ColabFold's padding: rough seconds on an H200.
_SHAPE_SECONDS = 15  # each new length, between compiling it and only tracing it
_PASS_SECONDS_AT_512, _PASS_EXPONENT = 0.45, 1.6


@dataclass(frozen=True)
class Workload:
    """What both tools are asked for."""

    targets: tuple[Target, ...]
    models: tuple[int, ...]
    max_msa: dict[str, str]  # CLUSTERS:EXTRA by family
    seed: int
    device: str
    inputs: Path  # holds a folder per family
    weights: Path

    def model_names(self, family: str) -> list[str]:
        return [model_name(family, model) for model in self.models]


@dataclass(frozen=True)
class Result:
    """What a tool's own output says of one prediction."""

    structure: Path
    passes: int
    max_msa: str
    kernels: set[str]


def model_name(family: str, model: int) -> str:
    return f"model_{model}_{MODEL_SUFFIXES[family]}"


@dataclass(frozen=True)
class Parafold:
    work: Workload
    modules = "parafold.cli.predict, parafold.inference.predictor"
    compiled = "compiled/*.gz"

    def environment(self, cache: Path) -> dict[str, str]:
        return {"PARAFOLD_CACHE": str(cache)}

    def commands(self, output: Path) -> list[list[str]]:
        """One process, unless the families need different `--max_msa` flags to take as many rows as ColabFold."""
        work, groups = self.work, defaultdict(list)
        for family, max_msa in work.max_msa.items():
            own = {f"{c.max_clusters}:{c.max_extra}" for c in map(CHECKPOINTS.get, work.model_names(family))}
            groups[() if own == {max_msa} else (f"--max_msa={max_msa}",)].append(family)
        return [
            [
                *(sys.executable, "-m", "parafold", "predict"),
                *(str(work.inputs / family) for family in families),
                f"--output_dir={output}",
                f"--weights={work.weights}",
                f"--model_names={','.join(name for family in families for name in work.model_names(family))}",
                f"--num_recycles={RECYCLES}",
                "--recycle_early_stop_tolerance=0",
                f"--random_seed={work.seed}",
                f"--device={work.device}",
                *flags,
            ]
            for flags, families in groups.items()
        ]

    def result(self, output: Path, target: Target, model: int) -> Result | None:
        folder, name = output / target.name, f"{model_name(target.family, model)}_pred_0"
        if not (scores := folder / f"scores_{name}.json").is_file():
            return None
        record = json.loads(scores.read_text())["record"]
        kernels = set(record["kernels"]["backends"].values())
        return Result(folder / f"unrelaxed_{name}.pdb", record["recycles"] + 1, record["max_msa"], kernels)


@dataclass(frozen=True)
class Colabfold:
    work: Workload
    padding: int
    compile_mode: str
    modules = "colabfold.batch, colabfold.alphafold.models, colabfold.alphafold.msa, colabfold_kernels.tri_flash"
    compiled = "jit__lambda-*-cache"  # the network; small helper programs have other names

    def environment(self, cache: Path) -> dict[str, str]:
        return {
            "JAX_PLATFORMS": "cuda,cpu" if self.work.device == "gpu" else "cpu",
            "JAX_COMPILATION_CACHE_DIR": str(cache),
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            # Left unset, these ask for four times the card from ColabFold's import until it reads its flags.
            "TF_FORCE_UNIFIED_MEMORY": "0",
            "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.75",
        }

    def commands(self, output: Path) -> list[list[str]]:
        """One process per family: in a mixed folder, ColabFold gives monomers to the multimer network, unpadded."""
        work = self.work
        return [
            [
                *(sys.executable, "-m", "colabfold.batch", str(work.inputs / family), str(output / family)),
                f"--data={work.weights}",
                f"--model-type=alphafold2_{MODEL_SUFFIXES[family]}",
                f"--model-order={','.join(map(str, work.models))}",
                f"--num-models={len(work.models)}",
                f"--num-recycle={RECYCLES}",
                "--recycle-early-stop-tolerance=0",
                f"--random-seed={work.seed}",
                f"--max-msa={max_msa}",
                "--use-fast-kernels",
                f"--compile-mode={self.compile_mode}",
                f"--recompile-padding={self.padding}",
                "--skip-output=msa,plots,pae_json",  # its scores files still hold the aligned error
                "--disable-unified-memory",
                "--host-url=none",  # alignments need no server, and this names none
            ]
            for family, max_msa in work.max_msa.items()
        ]

    def result(self, output: Path, target: Target, model: int) -> Result | None:
        folder, tag = output / target.family, f"model_{model}_seed_{self.work.seed:03}"
        if not (structure := next(folder.glob(f"{target.name}_unrelaxed_*_{tag}.pdb"), None)):
            return None
        log, config = (folder / "log.txt").read_text(), json.loads((folder / "config.json").read_text())
        (section,) = (part for part in re.split(r"Query \d+/\d+: ", log) if part.startswith(f"{target.name} "))
        is_fused = config["use_fast_kernels"] and "ignoring use_fast_kernels" not in log
        max_msa = f"{config['max_seq']}:{config['max_extra_seq']}"
        return Result(structure, section.count(f"{tag} recycle="), max_msa, {"fused" if is_fused else "xla"})


def best_padding(targets: tuple[Target, ...], models: int) -> int:
    """The `--recompile-padding` that should take ColabFold the least time. It pads only monomers."""
    lengths = sorted(target.length for target in targets if target.family == "monomer")

    def seconds(padding: int) -> float:
        total, padded = 0.0, 0
        for length in lengths:
            if length > padded:
                padded = min(length + padding, lengths[-1])
                total += _SHAPE_SECONDS
            total += models * (RECYCLES + 1) * _PASS_SECONDS_AT_512 * (padded / 512) ** _PASS_EXPONENT
        return total

    return min(range(lengths[-1]), key=seconds)
