"""Small seeded features, and the ways in which tests run `parafold predict` on them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import gemmi
import numpy as np

from parafold.artifacts.features import Features, write_features
from parafold.cli.main import run_command
from parafold.protein.alphabet import GAP
from parafold.protein.atoms import ATOM_MASK

ROOT = Path(__file__).parents[1]
# With these, and at most 32 residues, all tests share their compiled stages.
QUICK = ["--weights=synthetic", "--max_msa=12:16", "--num_recycles=1"]
MONOMER, MULTIMER = "model_1_ptm", "model_1_multimer_v3"


def example_features(family, seed=0, lengths=None):
    """A monomer with 2 templates, or a complex A, B, A in the user's order with 1. Templates have a gap."""
    generator = np.random.RandomState(seed)
    lengths = lengths or ((27,) if family == "monomer" else (9, 9, 11))
    count, rows, templates = sum(lengths), 40, 2 if family == "monomer" else 1
    aatype = generator.randint(0, 20, count)
    if len(lengths) == 3:
        aatype[lengths[0] : 2 * lengths[0]] = aatype[: lengths[0]]
    msa = np.where(generator.rand(rows, count) < 0.4, generator.randint(0, 22, (rows, count)), aatype)
    msa[0] = aatype
    template_aatype = generator.randint(0, 20, (templates, count))
    template_aatype[:, 4:6] = GAP
    mask = ATOM_MASK[template_aatype]
    positions = 2 * generator.randn(templates, count, 1, 3).cumsum(1) + generator.randn(templates, count, 37, 3)
    chain = np.repeat(np.arange(len(lengths)), lengths)
    return Features(
        family=family,
        aatype=aatype,
        residue_index=np.concatenate([np.arange(length) for length in lengths]),
        asym_id=chain + 1,
        entity_id=np.array([1, 1, 2])[chain],
        sym_id=np.array([1, 2, 1])[chain],
        chain_order=[0] if len(lengths) == 1 else [0, 2, 1],
        msa=msa,
        deletions=generator.poisson(0.2, (rows, count)),
        template_aatype=template_aatype,
        template_positions=(positions * mask[..., None]).round(3),
        template_mask=mask,
    )


def save_example(folder, name, family, **options):
    path = folder / name / "features.npz"
    write_features(path, example_features(family, **options))
    return path


def predict(*arguments, models=(MONOMER, MULTIMER)):
    """The exit status of `parafold predict` on the CPU, in this process."""
    return run_command(["predict", *QUICK, "--device=cpu", f"--model_names={','.join(models)}", *map(str, arguments)])


def predict_in_child(*arguments, models=(MONOMER, MULTIMER), cwd=ROOT, **settings):
    """In a new process, which imports parafold from `cwd`. A setting of None is removed from its environment."""
    environment = os.environ | {"JAX_PLATFORMS": None, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | settings
    command = [sys.executable, "-m", "parafold", "predict", *QUICK, f"--model_names={','.join(models)}", *arguments]
    environment = {name: str(value) for name, value in environment.items() if value is not None}
    return subprocess.run(list(map(str, command)), env=environment, cwd=cwd, capture_output=True, text=True)


def load_json(path):
    return json.loads(path.read_text())


def atoms_of(path):
    """(chain, residue number, atom name), coordinates and B-factors, in file order."""
    structure = gemmi.read_structure(str(path))
    atoms = list(structure[0].all())  # views into `structure`
    labels = [(site.chain.name, site.residue.seqid.num, site.atom.name) for site in atoms]
    return labels, np.array([site.atom.pos.tolist() for site in atoms]), np.array([site.atom.b_iso for site in atoms])
