"""Finished predictions, read back from their folder as arrays."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float

from parafold.api.options import AnyPath
from parafold.artifacts.extras import read_arrays
from parafold.artifacts.predictions import read_pae, read_plddt, read_scores
from parafold.artifacts.ranking import ranked_folders, read_order
from parafold.artifacts.relaxed import relaxed_files
from parafold.errors import ArtifactError
from parafold.protein.structure import Structure
from parafold.protein.structure_files import read_model, to_structure


@dataclass(frozen=True, eq=False)
class Prediction:
    """One checkpoint and seed on one target. Chains are in the user's order, and numbers rounded as in the files."""

    name: str  # such as model_1_ptm_pred_0
    path: Path  # the mmCIF file; the relaxed one, where there is one
    is_relaxed: bool
    ranking_confidence: float  # 0.8 ipTM + 0.2 pTM, or else the mean pLDDT
    mean_plddt: float
    ptm: float | None
    iptm: float | None
    structure: Structure = field(repr=False)  # of `path`, without hydrogens
    pae: Float[np.ndarray, "residues residues"] | None = field(repr=False)  # Å; rows are the aligned residue

    @property
    def plddt(self) -> Float[np.ndarray, "residues"]:
        return self.structure.plddt

    def read_embeddings(self) -> dict[str, np.ndarray]:
        """`single` and `pair`, of a run with `save_embeddings`."""
        return read_arrays(self.path.parent, self.name, "embeddings")

    def read_distogram(self) -> dict[str, np.ndarray]:
        """`logits` and `bin_edges`, of a run with `save_distogram`."""
        return read_arrays(self.path.parent, self.name, "distogram")


def load_predictions(folder: AnyPath) -> dict[str, list[Prediction]]:
    """By target, best first. `folder` is an output folder, or one target's."""
    return {target.name: load_target(target) for target in ranked_folders(Path(folder).expanduser())}


def load_target(folder: Path) -> list[Prediction]:
    return [_load(folder, name) for name in read_order(folder)]


def _load(folder: Path, name: str) -> Prediction:
    if (scores := read_scores(folder, name)) is None:
        raise ArtifactError(f"{folder} ranks {name}, but its files are not whole or not parafold's. Predict it again.")
    relaxed = next((path for path in relaxed_files(folder, name) if path.suffix == ".cif" and path.is_file()), None)
    path = relaxed or folder / f"unrelaxed_{name}.cif"
    plddt = read_plddt(folder, name)
    structure = replace(to_structure(read_model(path), len(plddt)), plddt=plddt)  # X has no atom to hold its pLDDT
    return Prediction(
        name=name,
        path=path,
        is_relaxed=relaxed is not None,
        ranking_confidence=scores.ranking_confidence,
        mean_plddt=scores.mean_plddt,
        ptm=scores.ptm,
        iptm=scores.iptm,
        structure=structure,
        pae=None if scores.ptm is None else read_pae(folder, name, len(plddt)),
    )
