"""Finished targets for tests of what comes after the network, written by the product's own code."""

from importlib import resources
from pathlib import Path

import gemmi
import numpy as np

from parafold.features import features_without_search
from parafold.inference.jobs import Settings, plan_work
from parafold.inference.prediction import Prediction
from parafold.inference.results import rank_target, reopen_target, save_prediction
from parafold.protein.alphabet import RESIDUE_NAMES, decode
from parafold.protein.atoms import ATOM_COUNT, ATOM_INDEX
from parafold.protein.structure import Structure
from parafold.protein.target import Target
from parafold.weights.sources import SyntheticWeights

_MODELS = {"monomer": ("model_1_ptm", "model_2_ptm"), "multimer": ("model_1_multimer_v3", "model_2_multimer_v3")}
_RECORD = {
    "seed": 0,
    "recycles": 3,
    "max_msa": "508:2048",
    "versions": {"parafold": "0"},
    "device": {"platform": "gpu", "name": "Test GPU"},
    "precision": "bf16",
    "kernels": {"backends": {"attention": "cuda"}, "rejected": []},
}


def hemoglobin(**ranges):
    """Pieces of PDB entry 2HHB, such as A=(1, 20), with a pLDDT that differs from residue to residue."""
    entry = gemmi.read_structure(str(resources.files("parafold") / "example/databases/pdb_mmcif/mmcif_files/2hhb.cif"))
    pieces = [list(entry[0][chain].get_polymer())[first - 1 : last] for chain, (first, last) in ranges.items()]
    residues = [residue for piece in pieces for residue in piece]
    positions = np.zeros((len(residues), ATOM_COUNT, 3))
    for row, residue in enumerate(residues):
        for atom in residue:
            positions[row, ATOM_INDEX[atom.name]] = atom.pos.tolist()
    return Structure(
        aatype=np.array([RESIDUE_NAMES.index(residue.name) for residue in residues]),
        residue_number=np.concatenate([np.arange(len(piece)) + 1 for piece in pieces]),
        chain_index=np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces]),
        positions=positions,
        plddt=np.linspace(40, 95, len(residues)).round(2),
    )


def finish_target(folder: Path, structure, aligned_error=None, iptm=0.8, notice=None, seed=0, features=None):
    """Two ranked predictions of a structure whose equal chains are adjacent. The first model's is the better."""
    chains = tuple(decode(structure.aatype[structure.chain_index == i]) for i in np.unique(structure.chain_index))
    family = "multimer" if len(chains) > 1 else "monomer"
    features = features or features_without_search(Target(folder.name, chains), family)
    if aligned_error is None:
        aligned_error = np.random.default_rng(seed).uniform(0.3, 14, (features.length,) * 2)
    work = plan_work(folder, features, Settings(SyntheticWeights(), model_names=_MODELS[family], random_seed=seed))
    reopen_target(work)
    weights = {"source": "test", "sha256": "0" * 64} | ({"notice": notice} if notice else {})
    for job, share in zip(work.jobs, (1, 0.9), strict=True):
        prediction = Prediction(
            positions=structure.positions + (1 - share),
            plddt=structure.plddt * share,
            aligned_error=aligned_error,
            tm_term=1 / (1 + (aligned_error / 5) ** 2),
            ptm=0.7 * share,
            iptm=iptm * share if family == "multimer" else None,
            seconds=12.0,
            record=_RECORD | {"weights": weights},
            notice=notice,
        )
        work.finished[job.name] = save_prediction(work, job, prediction)
    rank_target(work, is_complete=True)
    return [job.name for job in work.jobs]
