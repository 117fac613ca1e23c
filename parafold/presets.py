"""Frozen descriptions of the checkpoints: which version of the network each is, its sizes and its defaults."""

from dataclasses import dataclass, replace
from typing import Literal

from parafold.errors import UsageError

Family = Literal["monomer", "multimer"]

MODEL_PRESETS = ("monomer", "monomer_ptm", "monomer_casp14", "multimer")
TEMPLATE_SLOTS = 4


@dataclass(frozen=True)
class Sizes:
    """Widths, head counts and depths of the network. The defaults are those of every official checkpoint."""

    msa: int = 256
    pair: int = 128
    single: int = 384
    extra_msa: int = 64
    template: int = 64
    outer_product: int = 32
    msa_heads: int = 8
    pair_heads: int = 4
    point_heads: int = 12
    side_chain: int = 128
    confidence: int = 128
    blocks: int = 48
    extra_blocks: int = 4
    template_blocks: int = 2
    structure_iterations: int = 8


SMALL_SIZES = Sizes(
    msa=64,
    pair=32,
    single=48,
    extra_msa=16,
    template=32,
    outer_product=8,
    msa_heads=2,
    pair_heads=2,
    point_heads=4,
    side_chain=32,
    confidence=32,
    blocks=2,
    extra_blocks=1,
    template_blocks=1,
)

STARTER_SIZES = Sizes(
    msa=128,
    pair=64,
    single=192,
    extra_msa=32,
    template=32,
    outer_product=16,
    msa_heads=4,
    pair_heads=2,
    point_heads=8,
    confidence=64,
    blocks=3,
    extra_blocks=1,
    template_blocks=1,
)
STARTER_CLUSTERS, STARTER_EXTRA_ROWS = 12, 16  # MSA rows that it is trained with


@dataclass(frozen=True)
class Architecture:
    """Everything that decides which parameters a checkpoint has."""

    family: Family
    has_templates: bool
    has_aligned_error: bool
    sizes: Sizes = Sizes()
    refines_template: bool = False  # starts from a template's backbone, closes its peptide bonds, and recycles nothing


STARTER = Architecture("multimer", True, True, STARTER_SIZES, refines_template=True)


@dataclass(frozen=True)
class Checkpoint:
    """One set of parameters, by its official name, with the settings that AlphaFold runs it with."""

    name: str
    architecture: Architecture
    max_clusters: int
    max_extra: int
    recycles: int
    early_stop_tolerance: float  # Å; 0 never stops early
    ensembles: int = 1

    @property
    def cluster_rows(self) -> int:
        """Monomer checkpoints count their template rows among the clusters, however many templates exist."""
        reserves_rows = self.architecture.family == "monomer" and self.architecture.has_templates
        return self.max_clusters - TEMPLATE_SLOTS if reserves_rows else self.max_clusters

    def with_sizes(self, sizes: Sizes) -> "Checkpoint":
        return replace(self, architecture=replace(self.architecture, sizes=sizes))


def _monomer(number: int, ptm: bool) -> Checkpoint:
    return Checkpoint(
        name=f"model_{number}_ptm" if ptm else f"model_{number}",
        architecture=Architecture("monomer", has_templates=number <= 2, has_aligned_error=ptm),
        max_clusters=512,
        max_extra=1024 if number in (2, 5) else 5120,
        recycles=3,
        early_stop_tolerance=0.0,
    )


def _multimer(number: int) -> Checkpoint:
    return Checkpoint(
        name=f"model_{number}_multimer_v3",
        architecture=Architecture("multimer", has_templates=True, has_aligned_error=True),
        max_clusters=508,
        max_extra=2048 if number <= 3 else 1152,
        recycles=20,
        early_stop_tolerance=0.5,
    )


_NUMBERS = range(1, 6)
_PRESET_CHECKPOINTS = {
    "monomer": tuple(_monomer(number, ptm=False) for number in _NUMBERS),
    "monomer_ptm": tuple(_monomer(number, ptm=True) for number in _NUMBERS),
    "monomer_casp14": tuple(replace(_monomer(number, ptm=False), ensembles=8) for number in _NUMBERS),
    "multimer": tuple(_multimer(number) for number in _NUMBERS),
}
CHECKPOINTS = {
    checkpoint.name: checkpoint
    for preset in ("monomer", "monomer_ptm", "multimer")
    for checkpoint in _PRESET_CHECKPOINTS[preset]
}


def choose_family(model_preset: str, chain_count: int) -> Family:
    """The feature recipe and network family that `--model_preset` means for a target of so many chains."""
    if model_preset == "multimer" or (model_preset == "auto" and chain_count > 1):
        return "multimer"
    if chain_count > 1:
        raise UsageError(
            f"--model_preset {model_preset} takes one chain, and this target has {chain_count}. Use auto or multimer."
        )
    return "monomer"


def check_model_names(model_preset: str, model_names: tuple[str, ...]) -> None:
    """Refuse names that no target could be predicted with."""
    allowed = list(CHECKPOINTS) if model_preset == "auto" else [c.name for c in _PRESET_CHECKPOINTS[model_preset]]
    for name in model_names:
        if name not in allowed:
            raise UsageError(f"--model_names: {name!r} is not among the {model_preset} models: {', '.join(allowed)}.")


def choose_checkpoints(model_preset: str, model_names: tuple[str, ...], family: Family) -> tuple[Checkpoint, ...]:
    """The checkpoints to run on features of `family`. Under `auto`, names of the other family are left out."""
    check_model_names(model_preset, model_names)
    if model_preset != "auto":
        candidates = _PRESET_CHECKPOINTS[model_preset]
        if candidates[0].architecture.family != family:
            raise UsageError(
                f"--model_preset {model_preset} cannot read {family} features. "
                "Use --model_preset auto, or build the features again with this preset."
            )
    elif model_names:
        candidates = tuple(c for c in CHECKPOINTS.values() if c.architecture.family == family)
    else:
        candidates = _PRESET_CHECKPOINTS["multimer" if family == "multimer" else "monomer_ptm"]
    if not model_names:
        return candidates
    by_name = {checkpoint.name: checkpoint for checkpoint in candidates}
    chosen = tuple(by_name[name] for name in dict.fromkeys(model_names) if name in by_name)
    if not chosen:
        raise UsageError(f"--model_names has no {family} model for this target. Add one, such as {candidates[0].name}.")
    return chosen
