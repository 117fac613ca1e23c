"""What the stages of the network are given, and what they pass on."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
from jaxtyping import Array, Bool, Float, Int

from parafold.kernels.plan import Plan
from parafold.model.geometry import Frames
from parafold.presets import Architecture, Family, Sizes


@jax.tree_util.register_static
@dataclass(frozen=True)
class Config:
    """All that is fixed when a stage is traced. Checkpoints of one family and size share it, and so executables."""

    family: Family
    sizes: Sizes
    dtype: str = "float32"  # of the trunk; the structure module and the heads are always float32
    plan: Plan = field(default_factory=Plan)
    refines_template: bool = False
    dropout: bool = False

    @classmethod
    def of(cls, architecture: Architecture, **settings: Any) -> "Config":
        return cls(architecture.family, architecture.sizes, refines_template=architecture.refines_template, **settings)

    @property
    def outer_product_first(self) -> bool:
        return self.family == "multimer"

    @property
    def position_scale(self) -> float:
        """Ångströms per unit of the structure module's translations."""
        if self.refines_template:
            return 4.0  # makes point attention local from the start of training
        return 20.0 if self.family == "multimer" else 10.0


class Residues(NamedTuple):
    aatype: Int[Array, "residues"]
    residue_index: Int[Array, "residues"]
    asym_id: Int[Array, "residues"]
    entity_id: Int[Array, "residues"]
    sym_id: Int[Array, "residues"]
    mask: Bool[Array, "residues"]  # False for padding

    @property
    def pair_mask(self) -> Bool[Array, "residues residues"]:
        return self.mask[:, None] & self.mask[None, :]

    @property
    def bonded(self) -> Bool[Array, "residues-1"]:
        """Whether a peptide bond joins each residue to the next."""
        follows = (self.residue_index[1:] == self.residue_index[:-1] + 1) & (self.asym_id[1:] == self.asym_id[:-1])
        return follows & self.mask[1:]

    @property
    def same_chain(self) -> Bool[Array, "residues residues"]:
        return self.asym_id[:, None] == self.asym_id[None, :]


class MsaRows(NamedTuple):
    tokens: Int[Array, "rows residues"]
    deletions: Int[Array, "rows residues"]
    mask: Bool[Array, "rows"]  # False for padding


class Clusters(NamedTuple):
    features: Float[Array, "rows residues 49"]
    mask: Bool[Array, "rows"]


class Template(NamedTuple):
    """One template slot. An empty one is all zeros."""

    aatype: Int[Array, "residues"]
    positions: Float[Array, "residues 37 3"]
    mask: Bool[Array, "residues 37"]
    self_directions: Float[Array, "residues 3"]  # see the module of that name


class Inputs(NamedTuple):
    """A padded target. Every checkpoint and seed of its family reads the same."""

    residues: Residues
    msa: MsaRows
    templates: tuple[Template, ...]  # the real ones, at most four
    empty_template: Template
    start: Float[Array, "residues 37 3"] | None = None  # Å; the backbone that a refining network starts from


class Embeddings(NamedTuple):
    """What the trunk hands to the structure module and to the next pass."""

    first_row: Float[Array, "residues msa_width"]
    pair: Float[Array, "residues residues pair_width"]


class Trajectory(NamedTuple):
    """What training supervises besides the atoms."""

    frames: Frames  # [iterations, residues], in Å, before peptide bonds are closed
    torsions: Float[Array, "residues 7 2"]  # not normalised


class Fold(NamedTuple):
    positions: Float[Array, "residues 37 3"]  # Å; absent atoms are at the origin
    single: Float[Array, "residues single_width"]
    movement: Float[Array, ""]  # Å; root mean square change of the CA distances since the pass before
    trajectory: Trajectory | None = None  # of a refining network only


class Logits(NamedTuple):
    distogram: Float[Array, "residues residues 64"]
    lddt: Float[Array, "residues 50"]
    aligned_error: Float[Array, "residues residues 64"] | None


class Confidence(NamedTuple):
    plddt: Float[Array, "residues"]
    aligned_error: Float[Array, "residues residues"] | None  # Å; row i is the frame that was aligned
    tm_term: Float[Array, "residues residues"] | None  # each pair's expected share of a TM-score
