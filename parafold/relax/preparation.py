"""A predicted structure as OpenMM needs it, with termini, hydrogens and disulfides, and the way back."""

import io
import random
from dataclasses import dataclass

import gemmi
import numpy as np
import openmm
from jaxtyping import Float
from openmm import app, unit
from pdbfixer import PDBFixer
from scipy.spatial import KDTree

from parafold.errors import InputError
from parafold.protein.alphabet import RESIDUE_NAMES, UNKNOWN
from parafold.protein.atoms import ATOM_MASK, ATOM_NAMES

_ONLY_AT_START, _ONLY_AT_END = ("H2", "H3"), ("OXT",)
_SHORTER_THAN_ANY_BOND = 1.1  # Å, between heavy atoms


@dataclass(frozen=True)
class Prepared:
    topology: app.Topology
    positions: Float[np.ndarray, "atoms 3"]  # Å
    places: list[tuple[int, int]]  # of each of the topology's residues in the model: chain, residue


def prepare(model: gemmi.Structure, platform: openmm.Platform) -> Prepared:
    """Each unbroken stretch becomes a chain. Amber has no parameters for X or a lone residue, so those stay out."""
    topology, positions, places = app.Topology(), [], []
    for chain_index, chain in enumerate(model[0]):
        for stretch in _stretches(chain):
            own_chain = topology.addChain()
            for index in stretch:
                _require_atoms(chain, chain[index])
                residue = topology.addResidue(chain[index].name, own_chain)
                places.append((chain_index, index))
                for atom in chain[index]:
                    if atom.name not in _ONLY_AT_END or index == stretch[-1]:
                        topology.addAtom(atom.name, app.Element.getBySymbol(atom.name[0]), residue)
                        positions.append(atom.pos.tolist())
    if not places:
        raise InputError("it has no two consecutive standard residues")
    _refuse_collapsed(np.array(positions))
    text = io.StringIO()
    app.PDBFile.writeFile(topology, np.array(positions) * unit.angstrom, text)
    text.seek(0)
    random.seed(0)  # hydrogens start at random places
    fixer = PDBFixer(pdbfile=text, platform=platform)
    fixer.missingResidues = {}
    fixer.findMissingAtoms()
    fixer.addMissingAtoms(seed=1)
    fixer.addMissingHydrogens()
    return Prepared(fixer.topology, np.array(fixer.positions.value_in_unit(unit.angstrom)), places)


def put_back(model: gemmi.Structure, prepared: Prepared, positions: Float[np.ndarray, "atoms 3"]) -> None:
    """Replace the model's atoms and disulfides. Terminal atoms are kept only where a chain really ends."""
    for residue, (chain_index, index) in zip(prepared.topology.residues(), prepared.places, strict=True):
        chain = model[0][chain_index]
        own, new = chain[index], gemmi.Atom()
        new.occ, new.b_iso = 1.0, own[0].b_iso
        left_out = (_ONLY_AT_START if index else ()) + (_ONLY_AT_END if index < len(chain) - 1 else ())
        del own[:]
        for atom in residue.atoms():
            if atom.name not in left_out:
                new.name, new.element = atom.name, gemmi.Element(atom.element.symbol)
                new.pos = gemmi.Position(*positions[atom.index].round(3))
                own.add_atom(new)
    model.connections.clear()
    for first, second in prepared.topology.bonds():
        if first.name == second.name == "SG":
            link = gemmi.Connection()
            link.name, link.type = f"disulf{len(model.connections) + 1}", gemmi.ConnectionType.Disulf
            link.asu = gemmi.Asu.Same
            link.partner1, link.partner2 = (_sulphur(model, *prepared.places[a.residue.index]) for a in (first, second))
            model.connections.append(link)


def _sulphur(model: gemmi.Structure, chain_index: int, index: int) -> gemmi.AtomAddress:
    chain = model[0][chain_index]
    return gemmi.AtomAddress(chain.name, chain[index].seqid, chain[index].name, "SG")


def _stretches(chain: gemmi.Chain) -> list[list[int]]:
    """Runs of two or more standard residues with no gap in their numbers."""
    runs: list[list[int]] = []
    numbers = [residue.seqid.num or 0 for residue in chain]
    for index, residue in enumerate(chain):
        if residue.name == RESIDUE_NAMES[UNKNOWN]:
            continue
        if runs and runs[-1][-1] == index - 1 and numbers[index] - numbers[index - 1] in (0, 1):
            runs[-1].append(index)
        else:
            runs.append([index])
    return [run for run in runs if len(run) > 1]


def _refuse_collapsed(positions: Float[np.ndarray, "atoms 3"]) -> None:
    """As from untrained weights. A minimiser would take long, and only scatter the atoms."""
    nearest = KDTree(positions).query(positions, k=2)[0][:, 1]
    if np.median(nearest) < _SHORTER_THAN_ANY_BOND:
        raise InputError(f"the structure is collapsed: most atoms are within {_SHORTER_THAN_ANY_BOND} Å of another")


def _require_atoms(chain: gemmi.Chain, residue: gemmi.Residue) -> None:
    expected = {ATOM_NAMES[slot] for slot in np.flatnonzero(ATOM_MASK[RESIDUE_NAMES.index(residue.name)])}
    found = {atom.name for atom in residue}.difference(_ONLY_AT_END)
    for names, verb in ((expected - found, "lacks"), (found - expected, "should not have")):
        if names:
            raise InputError(f"{residue.name} {residue.seqid} of chain {chain.name} {verb} {', '.join(sorted(names))}")
