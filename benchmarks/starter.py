"""Measure the starter model through `parafold run`, on pairs of a target and a homologous template.

    python benchmarks/starter.py STRUCTURES_DIR [--weights starter] [--output_dir DIR]

STRUCTURES_DIR holds `validation.npz` and `validation_pairs.tsv`. It prints a JSON line per pair, and one for them all.
"""

import argparse
import csv
import json
import tempfile
from pathlib import Path

import gemmi
import numpy as np

from parafold.artifacts.features import FEATURES_FILE, read_features
from parafold.cli.main import run_command
from parafold.model.ideal_backbone import PEPTIDE_BOND
from parafold.protein.alphabet import RESIDUE_NAMES, UNKNOWN
from parafold.protein.atoms import ATOM_NAMES, CA, C, N
from parafold.protein.structure import Structure
from parafold.protein.structure_files import read_model, to_structure
from parafold.scoring.accuracy import lddt, tm_score
from parafold.training.entries import Chain, read_entries


def write_template(chain: Chain, path: Path) -> None:
    model, written = gemmi.Model(1), gemmi.Chain("A")
    for token, index, positions, mask in zip(chain.aatype, chain.residue_index, *chain.atoms(), strict=True):
        residue = gemmi.Residue()
        residue.name, residue.seqid = RESIDUE_NAMES[token], gemmi.SeqId(int(index) + 1, " ")
        for slot in np.flatnonzero(mask):
            atom = gemmi.Atom()
            atom.name, atom.element = ATOM_NAMES[slot], gemmi.Element(ATOM_NAMES[slot][0])
            atom.pos = gemmi.Position(*positions[slot])
            residue.add_atom(atom)
        written.add_residue(residue)
    model.add_chain(written)
    structure = gemmi.Structure()
    structure.add_model(model)
    path.parent.mkdir(parents=True, exist_ok=True)
    structure.write_pdb(str(path))


def predict(target: Chain, template: Chain, folder: Path, weights: str) -> Structure:
    write_template(template, folder / "templates" / "template.pdb")
    (folder / "target.fasta").write_text(f">target\n{target.sequence}\n")
    flags = {"output_dir": folder, "template_dir": folder / "templates", "msa_mode": "single_sequence"}
    flags |= {"weights": weights, "model_names": "model_1_ptm"}
    if status := run_command(["run", str(folder / "target.fasta"), *(f"--{k}={v}" for k, v in flags.items())]):
        raise SystemExit(status)
    return to_structure(read_model(folder / "target" / "ranked_0.cif"), len(target.aatype))


def copied_template(folder: Path, true: np.ndarray) -> tuple[float, float]:
    """TM-score and lDDT of the aligned residues as they are. An unaligned residue counts as wrong."""
    features = read_features(folder / "target" / FEATURES_FILE)
    if not len(features.template_mask):
        return 0.0, 0.0
    covered, copied = features.template_mask[0, :, CA], features.template_positions[0, :, CA]
    far_apart = 1e3 * np.arange(1, len(true) + 1)[:, None]
    local = lddt(np.where(covered[:, None], copied, far_apart), true).mean()
    return tm_score(copied[covered], true[covered], len(true)), float(local)


def measure(structures: Path, weights: str, output_dir: Path) -> dict[str, float]:
    archive = structures / "validation.npz"
    chains = {name: e.chains[0] for name, e in zip(np.load(archive)["name"], read_entries([archive]), strict=True)}
    rows, bonds, confidences = [], [], []
    for pair in csv.DictReader((structures / "validation_pairs.tsv").read_text().splitlines(), delimiter="\t"):
        target, folder = chains[pair["target"]], output_dir / f"{pair['target']}-{pair['template']}"
        predicted = predict(target, chains[pair["template"]], folder, weights)
        atoms, true, known = predicted.positions, target.dense_positions[:, CA], target.aatype != UNKNOWN
        local = lddt(atoms[known, CA], true[known])
        bonds.append(np.linalg.norm(atoms[1:, N] - atoms[:-1, C], axis=-1)[known[1:] & known[:-1]])
        confidences.append(np.stack([predicted.plddt[known], 100 * local]))
        row = {"tm": tm_score(atoms[known, CA], true[known], len(true)), "lddt": float(local.mean())}
        rows.append(row | dict(zip(("copied_tm", "copied_lddt"), copied_template(folder, true), strict=True)))
        print(json.dumps({"pair": folder.name} | {name: round(value, 3) for name, value in rows[-1].items()}))
    figures = {f"median_{name}": np.median([row[name] for row in rows]) for name in rows[0]}
    figures |= {f"beats_copied_{name}": sum(r[name] > r[f"copied_{name}"] for r in rows) for name in ("tm", "lddt")}
    figures["bonds_within_0.1"] = np.mean(np.abs(np.concatenate(bonds) - PEPTIDE_BOND) <= 0.1)
    figures["plddt_r_by_residue"] = np.corrcoef(np.concatenate(confidences, axis=1))[0, 1]
    figures["plddt_r_by_target"] = np.corrcoef(np.array([own.mean(1) for own in confidences]).T)[0, 1]
    figures["mean_plddt"], figures["mean_lddt"] = np.concatenate(confidences, axis=1).mean(1)
    return {"pairs": len(rows)} | {name: round(float(value), 4) for name, value in figures.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("structures", type=Path)
    parser.add_argument("--weights", default="starter")
    parser.add_argument("--output_dir", type=Path, help="keeps the predictions")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(options.structures, options.weights, options.output_dir or Path(scratch))))


if __name__ == "__main__":
    main()
